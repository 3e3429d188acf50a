"""Using the labelling screen as a person does."""

from playwright.sync_api import expect

PHONE = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}

_LOOK = """() => {
    const image = document.querySelector(".stage > img");
    return image?.complete && image.naturalWidth && image.alt;
}"""
# What lies outside the window, or over something else that a user needs.
LAYOUT_FAULTS = """(() => {
    const boxes = ["header", ".lists", ".sheet", ".picture", ".strip", ".panel"]
        .flatMap(name => [...document.querySelectorAll(name)].map(part => [name, part]))
        .filter(([, part]) => getComputedStyle(part).position !== "sticky")
        .map(([name, part]) => [name, part.getBoundingClientRect()]);
    const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
    const outside = part => {
        const {left, right} = part.getBoundingClientRect();
        return left < 0 || right > innerWidth;
    };
    const small = part => part.clientWidth < 50 || part.clientHeight < 40;
    const sheet = document.querySelector(".sheet, .picture");
    return [
        document.documentElement.scrollWidth > innerWidth && "too wide",
        [...document.querySelectorAll(".panel")].some(x => x.scrollWidth > x.clientWidth + 1)
            && "the panel is too narrow",
        sheet && sheet.clientWidth < 0.5 * innerWidth && "the images have under half the width",
        ...boxes.flatMap(([name, a], at) => boxes.slice(at + 1).map(
            ([other, b]) => overlap(a, b) && `${name} overlaps ${other}`)),
        ...[...document.querySelectorAll("header a, .sheet button, .card, input")].map(
            part => outside(part) && `${part.textContent} is outside`),
        [...document.querySelectorAll(".tile img, canvas")].some(small) && "tiny images",
    ].filter(Boolean);
})()"""
# The corners of a box around the map's points of the first colour, in the window.
FIRST_CLUSTER = """(() => {
    const canvas = document.querySelector("canvas");
    if (!canvas) return null;
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const found = [...new Uint32Array(data.buffer).entries()].filter(([, c]) => c === 0xffbb7700);
    const {left, top} = canvas.getBoundingClientRect();
    const xs = found.map(([at]) => left + at % canvas.width);
    const ys = found.map(([at]) => top + Math.floor(at / canvas.width));
    const [x0, x1, y0, y1] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
    return found.length && [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];
})()"""
# Chromium on a busy machine: a page that asks for its storage too soon gets one that keeps nothing.
LATE_STORAGE = """(() => {
    const real = Object.getOwnPropertyDescriptor(window, "localStorage").get;
    const lost = {getItem: () => null, setItem() {}, removeItem() {}};
    const ask = navigator.storage?.persisted.bind(navigator.storage);
    let isKnown = false, storage;
    if (ask) navigator.storage.persisted = () => ask().finally(() => { isKnown = true; });
    const get = () => storage ??= isKnown ? real.call(window) : lost;
    Object.defineProperty(window, "localStorage", {get});
})()"""
WIDTHS = (320, 600, 760, 761, 900, 1100, 1101, 1600)


def shown(page):
    """Look at the image that awaits an answer, and give its path."""
    return page.wait_for_function(_LOOK).json_value()


def answer(page, keys):
    """Type `keys`, and give the path of the image that they were for."""
    path = shown(page)
    page.keyboard.type(keys)
    return path


def skip(page):
    path = shown(page)
    page.keyboard.press("Shift+ArrowRight")
    return path


def expect_keys(page, *classes):
    """Each of `classes` is a key and a name, such as "1 cat"."""
    expect(page.locator(".choose .name")).to_have_text([c.split(" ", 1)[1] for c in classes])
    expect(page.locator(".choose kbd")).to_have_text([c.split(" ", 1)[0] for c in classes])


def rename(page, old, new):
    page.get_by_role("button", name=f"Rename or merge {old}", exact=True).click()
    page.keyboard.type(f"{new}\n")
    expect(page.locator("dialog")).to_have_count(0)


def is_in_full_view(locator):
    """Whether all four corners are on screen, with nothing over them."""
    return locator.evaluate("""element => {
        const {left, right, top, bottom} = element.getBoundingClientRect();
        return [left + 6, right - 6].every(x => [top + 6, bottom - 6].every(
            y => element.contains(document.elementFromPoint(x, y))));
    }""")


def layout_faults(page):
    return page.evaluate(LAYOUT_FAULTS)


def broken_words(page):
    """The words of class names that lie on more than one line."""
    return page.evaluate("""() => [...document.querySelectorAll(".name")].flatMap(
        name => [...name.childNodes].filter(node => node.data).flatMap(
            node => [...node.data.matchAll(/[^\\s-]+/g)].filter(word => {
                const range = new Range();
                range.setStart(node, word.index);
                range.setEnd(node, word.index + word[0].length);
                return range.getClientRects().length > 1;
            }).map(word => word[0])))""")


def truth(path):
    return path.split("/")[0]


def label_truly(page, count):
    return [answer(page, f"{truth(shown(page))}\n") for _ in range(count)]


def expect_saved(page, labels, **others):
    """The `others` are accepted, audited and disputed, in that order."""
    parts = [f"{labels} label{'s' * (labels != 1)}"]
    parts += [f"{n} {word}" for word, n in others.items()]
    expect(page.locator("#status")).to_have_text(f"{', '.join(parts)} saved in labels.csv")


def go_to(page, step):
    link = page.locator("header").get_by_role("link", name=step)
    link.press("Enter")
    expect(link).to_have_attribute("aria-current", "page")  # until then, the last screen shows


def tiles(page):
    """Look at a page of Review, and give its paths."""
    return page.wait_for_function("""() => {
        const images = [...document.querySelectorAll(".grid[aria-busy=false] .tile img")];
        return images.length && images.every(image => image.naturalWidth)
            && images.map(image => image.alt);
    }""").json_value()


def open_list(page, title):
    page.locator(".lists button", has_text=title).first.press("Enter")
    expect(page.locator(".sheet h2")).to_have_text(title)
    page.locator("input.answer").focus()
    return tiles(page)


def accept(page):
    expect(page.locator("[name=accept]")).to_be_enabled()
    page.keyboard.press("Control+Enter")


def lasso(page, corners):
    page.mouse.move(*corners[0])
    page.mouse.down()
    for corner in corners[1:]:
        page.mouse.move(*corner)
    page.mouse.up()


def hold(page, pattern):
    """Keep some requests waiting until `page.unroute(pattern)`. Gives a list that they join."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def download(page, name, folder):
    with page.expect_download() as started:
        page.get_by_role("button", name=f"Download {name}").press("Enter")
    started.value.save_as(folder / name)
    return folder / name

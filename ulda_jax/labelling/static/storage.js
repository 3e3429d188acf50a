// When the browser's storage may first be touched.

/**
 * Chromium gives a page that asks for `localStorage` too soon an empty one, and drops all that is
 * written to it, with no error. Any answer from the browser's own process shows that it knows the page.
 */
export const storageReady = async () => navigator.storage?.persisted().catch(() => {});

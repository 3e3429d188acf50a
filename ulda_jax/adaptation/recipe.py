"""The settings of a tuning."""

from dataclasses import dataclass

from ulda_jax._base.errors import UldaError
from ulda_jax.adaptation import operators


@dataclass(frozen=True)
class Recipe:
    """The settings of `adapt`.

    Attributes:
        images: The size of the sample that is tuned on.
        views: How many of each image are made.
        steps: Each is one episode.
        ways: Images an episode.
        neighbours: How many nearest images may stand in as an image's query.
        neighbour_share: The share of the queries for which one does.
        rank: Of the change to each dense layer.
        learning_rate: Adam's. Over the second half of the steps it falls to 0.
        temperature: What the cosines are divided by.
        operators: Which of `flip`, `vertical_flip` and `turn` join the crop and the lighting. By
            default, those that a classifier finds safe for the folder's images.
        plain_support: Whether support is the whole image, so that only queries are views.
    """

    images: int = 800
    views: int = 4
    steps: int = 80
    ways: int = 48
    neighbours: int = 3
    neighbour_share: float = 0.3
    rank: int = 16
    learning_rate: float = 1e-3
    temperature: float = 0.1
    operators: tuple[str, ...] | None = None
    plain_support: bool = False

    def __post_init__(self) -> None:
        above_zero = self.steps, self.neighbours, self.rank, self.learning_rate, self.temperature
        if min(*above_zero, self.views - 1, self.ways - 1, self.images - self.ways) <= 0:
            raise UldaError(
                "A recipe needs 2 or more views and ways, more images than ways, and steps, "
                "neighbours, a rank, a learning_rate and a temperature above 0."
            )
        if unknown := set(self.operators or ()) - operators.SYMMETRIES.keys():
            names = ", ".join(operators.SYMMETRIES)
            raise UldaError(f"There is no operator '{min(unknown)}'. Choose from {names}.")


DEFAULT = Recipe()

"""What a row finds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import median

from pydantic import BaseModel

Cell = int | float | str | None
Figures = dict[str, float | None]


class Failed(Exception):
    """A process did not do its job, so there is no figure."""


class Target(BaseModel):
    goal: str
    found: dict[str, str]
    """By the way in which Sayso was run."""
    missed: list[str]

    @classmethod
    def at_most(
        cls, goal: str, limit: float | dict[str, float], figures: Figures, unit: str = ""
    ) -> "Target":
        """There is one limit for all the figures, or one for each."""
        limits = limit if isinstance(limit, dict) else dict.fromkeys(figures, limit)
        return cls._judged(goal, figures, unit, lambda name, figure: figure <= limits[name])

    @classmethod
    def under(cls, goal: str, limit: float, figures: Figures, unit: str = "") -> "Target":
        return cls._judged(goal, figures, unit, lambda _, figure: figure < limit)

    @classmethod
    def at_least(cls, goal: str, limit: float, figures: Figures) -> "Target":
        return cls._judged(goal, figures, "", lambda _, figure: figure >= limit)

    @classmethod
    def _judged(cls, goal: str, figures: Figures, unit: str, meets: Callable[[str, float], bool]) -> "Target":
        """What could not be measured has missed."""
        return cls(
            goal=goal,
            found={
                name: "no figure" if it is None else f"{rounded(it)}{unit}" for name, it in figures.items()
            },
            missed=[name for name, it in figures.items() if it is None or not meets(name, it)],
        )


class Result(BaseModel):
    columns: list[str]
    lines: dict[str, list[Cell]] = {}
    failures: dict[str, str] = {}
    targets: list[Target] = []
    taken: str = ""
    """When, on what, and beside how much other work."""

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """One line's failure is reported, and does not end the row."""
        try:
            yield
        except Failed as error:
            self.failures.setdefault(name, str(error))

    def column(self, index: int, among: list[str] | None = None) -> Figures:
        """Whoever failed has no figure."""
        names = [*self.lines, *self.failures] if among is None else among
        cells = {name: self.lines[name][index] if name in self.lines else None for name in names}
        return {name: None if isinstance(cell, str) else cell for name, cell in cells.items()}

    def at_size(self, size: int, index: int, stores: Sequence[str]) -> Figures:
        """Each store's figure, where a line is named for a store and a size."""
        figures = self.column(index, [f"{store}, {size:,}" for store in stores])
        return dict(zip(stores, figures.values(), strict=True))

    def growth(self, few: int, many: int, index: int, stores: Sequence[str]) -> Figures:
        small, large = (self.at_size(size, index, stores) for size in (few, many))
        return {store: large[store] and large[store] / small[store] for store in stores}


def rounded(figure: float) -> str:
    """About three digits, which is more than any of these figures is good for."""
    return (
        f"{figure:,.0f}" if abs(figure) >= 100 else f"{figure:.3g}" if abs(figure) >= 1 else f"{figure:.2g}"
    )


def spread(figures: list[float]) -> str:
    return f"{rounded(min(figures))} to {rounded(max(figures))}"


def medians(repeats: list[list[float]]) -> list[float]:
    return [median(figures) for figures in zip(*repeats, strict=True)]


def percentile(figures: list[float], percent: int) -> float:
    return sorted(figures)[len(figures) * percent // 100]

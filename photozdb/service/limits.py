"""What one query, one client and the whole service may use, and the refusal of more."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from photozdb.errors import PhotozError

MEGABYTE = 10**6


class Refusal(PhotozError):
    """A request that is not answered, with its HTTP status. Any other PhotozError is a 400."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Limits:
    """docs/service.md says what each bounds."""

    query_characters: int = 20_000
    seconds: int = 60
    job_seconds: int = 600
    rows: int = 10_000_000
    result_mb: int = 4_000
    memory_mb: int = 2_000
    spill_mb: int = 10_000
    upload_mb: int = 20
    queries: int = 4
    waiting: int = 64
    running_jobs: int = 2
    jobs: int = 256
    jobs_per_client: int = 32
    stored_mb: int = 20_000
    keep_seconds: int = 86_400

    @classmethod
    def of(cls, changes: Mapping[str, int | str]) -> "Limits":
        names = [field.name for field in fields(cls)]
        for name, number in changes.items():
            if name not in names:
                raise PhotozError(f"there is no limit {name!r}. Choose one of: {', '.join(names)}.")
            if not str(number).isdecimal() or not int(number):
                raise PhotozError(f"the limit {name} cannot be {number!r}. Give a whole number above 0.")
        return cls(**{name: int(number) for name, number in changes.items()})

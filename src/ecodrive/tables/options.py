"""The arguments that all readers share. Importing this module does not import pandas."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

type Source = str | os.PathLike[str] | pd.DataFrame


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The user's instructions for reading a table.

    Attributes:
        columns: The header of each field that is not recognised. An empty string disables the field.
        units: The unit of each field whose header states none.
        encoding: The text encoding, or None to detect it.
        decimal: The decimal mark for numbers that are valid with either mark, such as ``8.500``.
        sheet: The name of the worksheet, in a workbook with data on several.
        sheet_parameter: The public parameter that sets ``sheet``, for error messages.
        dayfirst: Whether the day precedes the month in dates such as ``03/04/2024``.
        time_format: A `datetime.strptime` format for the time column.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    sheet_parameter: str = "sheet"
    dayfirst: bool | None = None
    time_format: str | None = None

    def __post_init__(self) -> None:
        for parameter in ("columns", "units"):
            mapping = getattr(self, parameter)
            if not isinstance(mapping, Mapping):
                raise ValueError(f"{parameter} must be a dict by field name, got {mapping!r}")
            # A DataFrame's column labels may be numbers.
            texts = {key: "" if value is None else str(value) for key, value in mapping.items()}
            object.__setattr__(self, parameter, texts)
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {self.decimal!r}")
        if self.time_format is not None and "%" not in str(self.time_format):
            raise ValueError(f"time_format must be a strptime format such as '%H:%M:%S', got {self.time_format!r}")

    def check_keys(self, field_names: Iterable[str]) -> None:
        """Raise ValueError if ``columns`` or ``units`` has a key that is not in ``field_names``."""
        valid_keys = list(field_names)
        for parameter, mapping in (("columns", self.columns), ("units", self.units)):
            for key in mapping:
                if key not in valid_keys:
                    raise ValueError(f"{parameter} takes the keys {', '.join(valid_keys)}, got {key!r}")

"""Units and their aliases in column headers."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

RAD_PER_S_PER_RPM = math.pi / 30


class Unit(NamedTuple):
    """A unit that converts to its dimension's base unit as ``factor * value + offset``.

    Attributes:
        name: The name in messages.
        aliases: A regular expression for the unit in a normalized header.
    """

    name: str
    aliases: str
    factor: float
    offset: float = 0.0


_PER = r"(?: ?/ ?| per )"
_SECOND = r"(?:s|secs?|seconds?)"
_HOUR = r"(?:h|hrs?|hours?)"
# The SI notation "quantity/unit", as in "t/s" and in most Chinese tables.
_QUANTITY_OVER_UNIT = (
    r"(^(?:time|speed|velocity|distance|elevation|altitude|torque|power|voltage|current|[tvsn])"
    r"|[\u4e00-\u9fff](?= ?/ ?[a-z(%°])) ?/"
)
_TENTH = r"0 1 ?"  # "0.1" after normalization. GB/T 32960 transmits most values in tenths.

# The first unit of each dimension is its base unit.
UNITS = {
    "time": (
        Unit("s", f"{_SECOND}|秒|unix", 1),
        Unit("ms", "ms|msec|millis|milliseconds?", 1e-3),
        Unit("us", "us|μs|microseconds?", 1e-6),
        Unit("ns", "ns|nanoseconds?", 1e-9),
        Unit("min", "mins?|minutes?", 60),
        Unit("h", _HOUR, 3600),
        Unit("days", "days", 86_400),
    ),
    "speed": (
        Unit("m/s", f"mps|m s|m ?s 1|(?:m|meters?|metres?){_PER}{_SECOND}", 1),
        Unit("km/h", f"kmh|kph|kmph|km h|km h 1|(?:km|kilomet(?:er|re)s?){_PER}{_HOUR}", 1 / 3.6),
        Unit("mph", f"mph|(?:mi|miles?){_PER}{_HOUR}", 0.44704),
        Unit("ft/s", f"(?:ft|feet){_PER}{_SECOND}", 0.3048),
        Unit("knots", "kn|kts?|knots?", 1852 / 3600),
        Unit("0.1 km/h", f"{_TENTH}km/h", 1 / 36),
    ),
    "length": (
        Unit("m", "m|meters?|metres?|米", 1),
        Unit("km", "km|kilomet(?:er|re)s?|公里", 1e3),
        Unit("ft", "ft|feet", 0.3048),
        Unit("mi", "mi|miles", 1609.344),  # "total mile" is a common name for kilometres
        Unit("0.1 km", f"{_TENTH}km", 100),
    ),
    # For rad and deg, the factor gives an angle, whose tangent is the grade.
    "grade": (
        Unit("rise/run", "rise(?: ?/ ?| over | )run|m/m|fraction|ratio|unitless", 1),
        Unit("%", "%|pct|perc|percent(?:age)?", 0.01),
        Unit("permille", "per ?mille", 0.001),
        Unit("rad", "rad|radians?", 1),
        Unit("deg", "°|deg|degrees?", math.pi / 180),
    ),
    "angle": (
        Unit("deg", "°|deg|degrees?", 1),
        Unit("rad", "rad|radians?", 180 / math.pi),
        Unit("microdegrees", "microdegrees?", 1e-6),
    ),
    "fraction": (
        Unit("fraction", "fraction|ratio|unitless|0 1", 1),
        Unit("%", "%|pct|percent(?:age)?", 0.01),
    ),
    "power": (
        Unit("W", "w|watts?", 1),
        Unit("kW", "kw|kilowatts?", 1e3),
    ),
    "voltage": (
        Unit("V", "v|volts?", 1),
        Unit("mV", "mv", 1e-3),
        Unit("0.1 V", f"{_TENTH}v", 0.1),
    ),
    "current": (
        Unit("A", "a|amps?|amperes?", 1),
        Unit("0.1 A", f"{_TENTH}a", 0.1),
    ),
    "temperature": (
        Unit("C", "(?:° ?|deg ?|degrees? )?(?:c|celsius)", 1),
        Unit("K", "k|kelvin", 1, -273.15),
        Unit("F", "(?:° ?|deg ?|degrees? )?(?:f|fahrenheit)", 5 / 9, -160 / 9),
    ),
    "rotational speed": (
        Unit("rpm", "rpm|(?:1|r|u|rev)/min|min 1", 1),
        Unit("rad/s", f"rad{_PER}s|radps|rad s", 30 / math.pi),
    ),
    "torque": (
        Unit("Nm", "nm|n m", 1),
        Unit("lb-ft", "lbf? ?ft|ft ?lbf?", 1.3558179),
    ),
    "fuel": (
        Unit("g/s", f"g{_PER}{_SECOND}|gps|g s", 1),
        Unit("g/h", f"g{_PER}{_HOUR}|g h", 1 / 3600),
        Unit("kg/h", f"kg{_PER}{_HOUR}|kg h", 1 / 3.6),
        Unit("kg/s", f"kg{_PER}{_SECOND}|kg s", 1e3),
        Unit("lb/h", f"lbs?{_PER}{_HOUR}", 453.59237 / 3600),
        Unit("g/kWh", f"g{_PER} ?kw ?h|g kwh", 1),  # the engine reader multiplies this by the shaft power
    ),
}


@lru_cache(maxsize=4096)
def normalize_header(header: str) -> str:
    """Return lower-case words with single spaces: ``"vehicleSpeed_[KM/H]"`` gives ``"vehicle speed km/h"``."""
    text = unicodedata.normalize("NFKC", header.replace("º", "°"))
    text = re.sub(r"(?<=[a-z]{3})(?=[A-Z])", " ", text).casefold()
    text = re.sub(r"[\[(]-[\])]", " unitless ", text)
    text = re.sub(_QUANTITY_OVER_UNIT, r"\1 ", text)
    text = text.replace("%", " % ").replace("°", " °").replace("‰", " permille ")
    return " ".join(re.sub(r"[^\w/%°]|_", " ", text).split())


@lru_cache(maxsize=4096)
def find_unit(text: str, dimension: str) -> Unit | None:
    """Return the unit of ``dimension`` that occurs last in ``text``. Of overlapping aliases, the longest counts."""
    matches = [
        (match.end(), len(match[0]), unit)
        for unit in UNITS[dimension]
        for match in re.finditer(rf"(?<![^ ])(?:{unit.aliases})(?![^ ])", normalize_header(text))
    ]
    return max(matches)[2] if matches else None


def match_unit(text: str, dimension: str) -> Unit | None:
    """Return the unit of ``dimension`` of which the whole ``text`` is an alias."""
    return next((unit for unit in UNITS[dimension] if re.fullmatch(unit.aliases, normalize_header(text))), None)


def is_unit(text: str) -> bool:
    """Return whether ``text`` is an alias of a unit of any dimension."""
    return any(match_unit(text, dimension) for dimension in UNITS)


def format_unit_names(dimension: str) -> str:
    """Return the units of ``dimension`` as a list for messages."""
    return ", ".join(repr(unit.name) for unit in UNITS[dimension])


@lru_cache(maxsize=4096)
def strip_unit(header: str, dimension: str | None) -> str:
    """Return the normalized header without its trailing unit: ``"M_max in Nm"`` gives ``"m max"``."""
    aliases = ["unitless", *(unit.aliases for unit in UNITS.get(dimension or "", ()))]
    return re.sub(rf"(?: in)?(?: (?:{'|'.join(aliases)}))+$", "", normalize_header(header))

"""The channels of a bus log, as ZTBus, GB/T 32960, the bus paper's Table 2 and telematics exports name them."""

from dataclasses import replace

from ecodrive.tables import common_fields
from ecodrive.tables.columns import Field
from ecodrive.tables.table import Table
from ecodrive.tables.units import normalize_header

_BATTERY = "(hv|high(voltage)?|traction|vehicledata)?(battery|batt?|bms|ess)?(pack|total|sum)?"
_TEMPERATURE = "temp(erature?)?"
FIELDS = {
    "time": common_fields.TIME,
    "date": common_fields.DATE,
    "speed": common_fields.SPEED,
    "power": Field(
        "power",
        (f"electricpowerdemand|({_BATTERY}|electric(al)?)power|leistung|总?功率",),
        {"electricpowerdemand": "W"},
        is_required=True,
    ),
    "voltage": Field("voltage", (f"总电压|{_BATTERY}voltage|spannung",), {"总电压|hvvoltage": "V"}, is_required=True),
    "current": Field("current", (f"总电流|{_BATTERY}current|strom",), {"总电流|hvcurrent": "A"}, is_required=True),
    "grade": common_fields.GRADE,
    "altitude": replace(common_fields.ELEVATION, keyword_pattern=None),
    "latitude": common_fields.LATITUDE,
    "longitude": common_fields.LONGITUDE,
    "temperature": Field(
        "temperature",
        (
            f"{_TEMPERATURE}(ambient|amb|outside)|(ambient|amb|outside|outdoor|exterior|external)(air)?{_TEMPERATURE}",
            f"(air)?{_TEMPERATURE}|oat|tamb|aussentemperatur|(环境|车外)温度",
        ),
        {"temperatureambient": "K"},
    ),
    "passengers": Field(
        None,
        (
            "(itcs)?(numberof|num|n)?passengers(onboard)?|passengercount",
            "passengerload|pax(count|load)?|fahrgäste|载客人数",
        ),
    ),
    "door": Field(None, ("(status)?doors?(is)?(open|status|state)?|tür|车门状态",), is_text=True),
    "charging": Field(
        None,
        ("充电状态|(is)?charging(signal|flag)?|charg(e|ing)(status|state)", f"{_BATTERY}charg(e|ing)status"),
        is_text=True,
    ),
    "stop_name": Field(None, ("(itcs)?stopname", "haltestelle|站点名称"), is_text=True),
    "route": Field(None, ("itcsbusroute|route", "(bus)?route(id|no|number|name)?|line|linie|线路"), is_text=True),
    "vehicle": common_fields.VEHICLE,
    "odometer": common_fields.ODOMETER,
}

PAPER_FIELDS = ("voltage", "current", "grade", "passengers")
PAPER_UNITS = {"speed": "km/h", "voltage": "V", "current": "A", "grade": "rad", "altitude": "m"}
READ_LOGS_UNITS = {"grade": "rise/run"}  # in a saved result of read_logs

# The physically plausible range of each channel, in base units.
VALID_RANGES = {
    "speed": (-3, 45),
    "power": (-1.5e6, 1.5e6),
    "voltage": (10, 1_600),
    "current": (-2_500, 2_500),
    "grade": (-0.35, 0.35),
    "altitude": (-500, 6_000),
    "latitude": (-90, 90),
    "longitude": (-180, 180),
    "temperature": (-60, 65),
    "passengers": (0, 400),
}

# GB/T 32960 sends the current as (amperes + offset) / 0.1, and the words 0xFFFE and 0xFFFF for "abnormal" and
# "invalid". Exports hold those words raw, scaled by 0.1, or scaled and less the offset of either edition.
CURRENT_OFFSETS_A = {2016: 1_000, 2025: 3_000}
INVALID_MARKERS = (65534, 65535, 6553.4, 6553.5, 5553.4, 5553.5, 3553.4, 3553.5)

TRUE_WORDS = ("1", "true", "yes", "y", "on")
FALSE_WORDS = ("0", "false", "no", "n", "off")
CHARGING_WORDS = (*TRUE_WORDS, "charging", "停车充电")
DOOR_OPEN_WORDS = (*TRUE_WORDS, "open", "opened", "opening", "closing", "offen", "auf", "开", "开启", "打开")
DOOR_CLOSED_WORDS = (*FALSE_WORDS, "closed", "close", "shut", "locked", "geschlossen", "zu", "关", "关闭")


def get_default_units(table: Table) -> dict[str, str]:
    """Return the units that a known set of columns implies for headers without one."""
    has_mileage = any(normalize_header(column_name).startswith("mileage") for column_name in table.header)
    if has_mileage and all(field_name in table for field_name in PAPER_FIELDS):
        return PAPER_UNITS
    return READ_LOGS_UNITS if normalize_header(table.get_column_name("speed")) == "speed mps" else {}

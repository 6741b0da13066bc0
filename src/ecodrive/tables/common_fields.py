"""The fields that drive cycles and bus logs have in common."""

from ecodrive.tables.columns import Field

_SATELLITE = "(gps|gnss)?"
_ELEVATION = "(gps|gnss|road|baro(metric)?)?(altitude|elevation|alt|elev?|height)"
_CLOCK_SUFFIX = "(utc|gmt|local|h*m+s+[0fs]*|y+m+d+h+m+s+)?"  # as in "Time (UTC)" and "time (mm:ss)"

TIME = Field(
    "time",
    (
        "timeunix|unixtime(stamp)?",
        "timeiso|数据采集时间|采集时间",
        f"(test|(total)?elapsed|cycle|relative)?time{_CLOCK_SUFFIX}|t|sec(ond)?s?|cycsecs|zeit|temps|tiempo",
        f"(time(stamp)|date(/|and)?time|zeitstempel){_CLOCK_SUFFIX}",
        "(gps|gnss|utc|local|device|sample|log|record|terminal|collect(ion)?)time(stamp)?|timevector|elapsed|"
        "timesteptime|yrmodahrmn|数据时间|上报时间|时间",
    ),
    {"unixtime(stamp)?": "s"},
    is_required=True,
)
DATE = Field(None, ("date|datum|日期",), is_text=True)
SPEED = Field(
    "speed",
    (
        "odometryvehiclespeed|车速|cycmps",
        "(vehicle(data)?|veh|vhc|target|cycle)?(speed|velocity|spd)|v|geschwindigkeit|vitesse|velocidad|速度",
        ".*vehiclespeed|wheel(based)?speed|speedvector",
        "(gps|gnss|ground)speed",
        "(?!.*(wind|limit|max|acc|vertical)).*(km/?h|kph|mph|mps|m/s)",  # any other column in a unit of speed
    ),
    {"odometryvehiclespeed": "m/s", "车速|vhcspeed": "km/h"},
    is_required=True,
)
GRADE = Field(
    "grade",
    ("(road)?(grade|gradient|slope|grad)|cycgrade|steigung|pente|pendiente|(道路)?坡度",),
    {"cycgrade": "rise/run"},
    keyword_pattern=r"grade|gradient|slope|incl(ine|ination)?|road angle|\w*(neigung|steigung|坡度)\w*",
)
ELEVATION = Field(
    "length",
    (
        "(gnss)?altitude|elevation",
        f"{_ELEVATION}|höhe|hoehe|altitud|海拔(高度)?|高程",
        f"{_ELEVATION}(a?msl|asl|abovesealevel|smooth(ed)?|filtered)",
        f"{_ELEVATION}raw|[hz]m",
    ),
    {"gnssaltitude": "m"},
    keyword_pattern=r"altitude|elevation|elev|\w*(海拔|高程)\w*",
)
LATITUDE = Field("angle", (f"{_SATELLITE}(latitude|lat)|纬度",), {"gnsslatitude": "rad", ".*": "deg"})
LONGITUDE = Field("angle", (f"{_SATELLITE}(longitude|long?|lng)|经度",), {"gnsslongitude": "rad", ".*": "deg"})
ODOMETER = Field(
    "length",
    (
        "(total)?odometer|odo",
        "(total|accumulated|(vehicledata)?sum)?mileage|累计里程|vhctotalmile",
        "(total(vehicle)?|cumulative|trip)?distance|kilometerstand",
    ),
    {"累计里程|vhctotalmile": "km"},
)
VEHICLE = Field(
    None,
    (
        "log",
        "vin码?|车架号|车辆识别码",
        "(vehicle|veh|bus|truck|fleet)(id|no|nr|number|name|code)|车辆编号|车牌号?",
        "vehicle|bus|truck|fahrzeug|vid",
        "(device|unit|asset)(id|no|number)|(licen[cs]e|number)?plate",
    ),
    is_text=True,
)

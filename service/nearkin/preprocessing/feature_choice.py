"""Chooses the columns that count, and an encoder for each."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from nearkin.base.contract import CATEGORICAL_METRICS
from nearkin.errors import InvalidInput
from nearkin.messages import Note, listing, quote
from nearkin.preprocessing import encoders
from nearkin.preprocessing.column_types import Survey, infer_types
from nearkin.preprocessing.coordinates import coordinate_pair, typed_pair
from nearkin.preprocessing.dates import day_orders
from nearkin.preprocessing.encoders import BLANK, UNSEEN, AnyEncoder, category_key
from nearkin.preprocessing.features import Features
from nearkin.preprocessing.fields import ColumnType, FitSettings

# Counts the values of each of these columns, in all rows.
CountValues = Callable[[list[str]], list[Counter[str]]]

# Between these two counts of values, a category is one-hot if its block has at most so many cells.
_ALWAYS_ONE_HOT, _MOST_ONE_HOT, _ONE_HOT_CELLS = 64, 1000, 2**23
_AMOUNTS: tuple[ColumnType, ...] = ("number", "latitude", "longitude")
_REASONS: dict[ColumnType, str] = {
    "id": "an identifier; name it in `ids` to get it back",
    "text": "text; name it in `include` to count it as a category",
    "category": "a category; name it in `include` to count it",
    "date": "a date; name it in `include` to count it",
}
_BESIDE_A_VECTOR = "the vector alone counts; name it in `include` to count it too"


def choose_features(
    survey: Survey, settings: FitSettings, roles: Mapping[str, str], count_values: CountValues
) -> tuple[Features, list[Note]]:
    """Gives the features, and notes on what was left out. `roles` has the column of each role."""
    table, fields = survey.table, settings.fields
    for role, name in roles.items():
        if role != "ids" and name in survey.empty:
            raise InvalidInput(
                f"`{role}` names {quote(name)}, which has no values.", code="missing_values"
            )
    types = infer_types(survey, fields.column_types or {})
    ignored = _left_out(survey, settings, roles, types)
    columns = table.expand(fields.features, "features") if fields.features else table.names
    columns = [name for name in dict.fromkeys([*columns, *table.names]) if name not in ignored]
    for name in columns:
        if types[name] in ("id", "text"):  # the request has named it, so it counts as what it holds
            types[name] = "number" if name in table.slots else "category"
    if settings.metric == "haversine":
        ordered = bool(fields.features) or not table.has_own_units
        pair = coordinate_pair(survey, {name: types[name] for name in columns}, ordered)
        if pair and not (fields.features and len(columns) > 2):
            ignored |= {name: "not a coordinate" for name in columns if name not in pair}
            columns, types[pair[0]], types[pair[1]] = pair, "latitude", "longitude"
    counting = {name: types[name] for name in columns}
    blocks = _by_block(survey, counting, lambda type: type == "vector")
    chosen = _encoders(survey, settings, blocks, count_values)
    constant = [name for name, encoder in chosen.items() if _has_one_value(encoder)]
    if len(constant) < len(blocks) and not (fields.features or fields.include):
        for name in set(constant).difference(fields.feature_weights or ()):
            del blocks[name], chosen[name]
            ignored[name] = "the same in every row; name it in `include` to count it"
    ignored = _by_block(survey, {name: ignored[name] for name in table.names if name in ignored})
    if not blocks:
        reasons = "; ".join(f"{quote(name)}: {why}" for name, why in list(ignored.items())[:8])
        raise InvalidInput(
            f"No column is left to use ({reasons}). Name those that count in `features`.",
            code="no_features",
        )
    features = Features(tuple(blocks), chosen, ignored, table.names, table.header is not None)
    if settings.metric is None:
        features.require_metric()
    return features, _notes(settings, blocks, ignored)


def _left_out(
    survey: Survey, settings: FitSettings, roles: Mapping[str, str], types: Mapping[str, ColumnType]
) -> dict[str, str]:
    """Gives the reason for each column that does not count."""
    table, fields = survey.table, settings.fields
    weightless = [name for name, weight in fields.named_weights.items() if not weight]
    barred = dict.fromkeys(table.expand(weightless, "feature_weights"), "its weight is 0")
    barred |= dict.fromkeys(table.expand(fields.exclude or (), "exclude"), "in `exclude`")
    barred |= {name: f"used as `{role}`" for role, name in roles.items()}
    include = [fields.include] if isinstance(fields.include, str) else fields.include or []
    asked = set[str]()
    for field, names in (("features", fields.features), ("include", {*include} - {"*"})):
        asked.update(found := table.expand(sorted(names or ()), field))
        for role, name in roles.items():
            if name in found:
                raise InvalidInput(f"{quote(name)} is `{role}`, so it cannot be in `{field}`.")
    free = {n: types[n] for n in table.names if n not in barred and n not in survey.empty}
    counting: Sequence[ColumnType] = (*_AMOUNTS, "vector", "category", "date")
    if "*" not in include:
        counting = () if fields.features else _default_types(settings, set(free.values()), counting)
    ignored = dict.fromkeys(survey.empty - asked, "empty")
    flags_count = settings.metric in CATEGORICAL_METRICS and not fields.features
    for name, type in free.items():
        if type in counting or name in asked or (flags_count and _is_boolean(survey, name)):
            continue
        beside = counting == ("vector",) and type not in ("id", "text")
        reason = _BESIDE_A_VECTOR if beside else _REASONS.get(type, "")
        ignored[name] = "not in `features`" if fields.features else reason
    return ignored | barred


def _default_types(
    settings: FitSettings, present: set[ColumnType], every: Sequence[ColumnType]
) -> Sequence[ColumnType]:
    """Gives the types that count when the request names no columns."""
    if settings.metric == "haversine":
        return (*_AMOUNTS, "vector")
    if "vector" in present:
        return ("vector",)
    # A clustering's categories are often the answer that it is to be checked against.
    nothing_else = present.isdisjoint(_AMOUNTS) and not settings.fields.include
    return every if settings.supervised or settings.for_outliers or nothing_else else _AMOUNTS


def _by_block(
    survey: Survey, by_column: Mapping[str, str], joins: Callable[[str], bool] = bool
) -> dict[str, str]:
    """Puts one entry, under an embedding's name, in place of equal ones for all its columns."""
    block_of: dict[str, str] = {}
    for name, width in survey.vectors.items():
        components = encoders.Vector(width).sources(name)
        entries = {by_column.get(component, "") for component in components}
        if len(entries) == 1 and joins(entries.pop()):
            block_of |= dict.fromkeys(components, name)
    if not block_of:
        return dict(by_column)
    return {block_of.get(name, name): entry for name, entry in by_column.items()}


def _has_one_value(encoder: AnyEncoder) -> bool:
    return isinstance(encoder, encoders.OneHot) and len(encoder.values) == 1


def _encoders(
    survey: Survey, settings: FitSettings, blocks: Mapping[str, str], count_values: CountValues
) -> dict[str, AnyEncoder]:
    """Gives the encoder of each block that is no plain number."""
    chosen: dict[str, AnyEncoder] = {}
    categories = []
    for name, type in blocks.items():
        if type == "number" and name not in survey.table.texts:
            continue
        if type == "vector" and name in survey.vectors:
            chosen[name] = encoders.Vector(survey.vectors[name])
        elif type in ("latitude", "longitude"):
            chosen[name] = encoders.Latitude() if type == "latitude" else encoders.Longitude()
        elif type == "date":
            chosen[name] = _date_encoder(survey, name, settings.fields.day_first)
        elif _is_boolean(survey, name):
            chosen[name] = encoders.Boolean()
        elif type == "category":
            categories.append(name)
    counted = count_values(categories) if categories else []
    for name, counts in zip(categories, counted, strict=True):
        chosen[name] = _category_encoder(name, counts, survey.n_rows, settings)
    return chosen


def _is_boolean(survey: Survey, name: str) -> bool:
    return name in survey.table.texts and survey.table.texts[name].kind == "boolean"


def _date_encoder(survey: Survey, name: str, day_first: bool | None) -> encoders.Date:
    column = survey.filled(name)
    if day_first is None:
        texts = column.spellings()
        if len(orders := day_orders(texts)) > 1:
            raise InvalidInput(
                f"Column {quote(name)} has dates such as {quote(texts[0])}, in which the day could "
                "be first or second. Send `day_first`: true or false.",
                code="ambiguous_date",
            )
        day_first = orders.pop()
    return encoders.Date(day_first, bool((encoders.days_of(column, day_first) % 1 > 0).any()))


def _category_encoder(
    name: str, counts: Counter[str], rows: int, settings: FitSettings
) -> AnyEncoder:
    """Encodes one-hot, unless the values are so many that the matrix would be huge."""
    spellings: dict[str, str] = {}
    for value in sorted(counts, key=lambda value: (-counts[value], value)):
        if value != BLANK or settings.fields.missing == "auto":
            spellings.setdefault(category_key(value), value)
    values = list(spellings.values())
    by_matches = settings.metric in CATEGORICAL_METRICS  # under which bits would count 32 times
    most = _MOST_ONE_HOT if by_matches else max(_ALWAYS_ONE_HOT, _ONE_HOT_CELLS // rows)
    if not values:
        raise InvalidInput(f"Column {quote(name)} has no values. Leave it out.")
    if len(values) <= min(most, _MOST_ONE_HOT):
        spare = [UNSEEN] if settings.for_outliers and len(values) > 1 else []
        return encoders.OneHot((*sorted(values), *spare))
    if by_matches:
        raise InvalidInput(
            f"Column {quote(name)} has {len(values):,} different values, and {settings.metric} "
            f"takes at most {_MOST_ONE_HOT:,}. Leave it out with `exclude`."
        )
    return encoders.Hashed(tuple(values[:_MOST_ONE_HOT]))


def _notes(
    settings: FitSettings, blocks: Mapping[str, str], ignored: Mapping[str, str]
) -> list[Note]:
    notes: list[Note] = []
    optional = (_REASONS["category"], _REASONS["date"], _BESIDE_A_VECTOR)
    names = [name for name, reason in ignored.items() if reason in optional]
    if names and settings.metric != "haversine":
        verb = "does" if len(names) == 1 else "do"
        notes.append(f"{listing(names)} {verb} not count by default. `include` adds columns.")
    if settings.metric is None and not settings.supervised and (pair := typed_pair(blocks)):
        notes.append(
            f"{quote(pair[0])} and {quote(pair[1])} count as plain numbers beside the others. For "
            "places alone, in metres on the globe, send `metric`: haversine."
        )
    return notes

"""Writes the guide's tables: `python -m docs.examples.generate`, with the `bench` extra.

They are generated, with the skew, blanks, ids and typos of real exports. The tickets' vectors are
the first 48 principal components of their all-MiniLM-L6-v2 embeddings.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from benchmarks.real_data import embed

HERE = Path(__file__).parent
rng = np.random.default_rng(0)


def skewed(median, spread):
    return median * rng.lognormal(0, spread, len(median))


def customers(count, first_id):
    kind = rng.choice(4, count, p=[0.33, 0.3, 0.22, 0.15])  # students, families, seniors, firms
    plans = [(0.85, 0.15, 0), (0.1, 0.8, 0.1), (0.8, 0.2, 0), (0, 0.1, 0.9)]
    table = pd.DataFrame(
        {
            "customer_id": [f"C{first_id + row:05}" for row in range(count)],
            "age": rng.normal(np.take([24, 41, 68, 45], kind), 5).clip(18).round().astype(int),
            "plan": [rng.choice(["Basic", "Family", "Business"], p=plans[each]) for each in kind],
            "monthly_bill": skewed(np.take([19, 62, 24, 118], kind), 0.2).round(2),
            "data_gb": skewed(np.take([34, 22, 2.5, 40], kind), 0.3).round(1),
            "call_minutes": skewed(np.take([60, 240, 330, 780], kind), 0.25).round().astype(int),
            "complaints": rng.poisson(0.7, count),
        }
    )
    odds = np.exp(-3.6 + 1.5 * table.complaints + 1.6 * (kind == 0) - 1.0 * (kind == 2))
    table["churned"] = np.where(rng.random(count) < odds / (1 + odds), "yes", "no")
    table["age"] = table.age.astype("Int64").mask(rng.random(count) < 0.02)
    return table


def next_month(table):
    staying = table[table.churned == "no"].drop(columns="churned")
    for name in ("data_gb", "call_minutes"):
        staying[name] = skewed(staying[name], 0.1).round(1).astype(staying[name].dtype)
    joined = pd.concat([staying, customers(200, 5001).drop(columns="churned")])
    return joined.replace({"plan": {"Basic": "Starter"}}).sample(frac=1, random_state=0)


def sales(count):
    towns = {"Ashford": 2900, "Brookvale": 4100, "Carlow Bay": 5200, "Dunmere": 2300}
    town = rng.choice(list(towns), count, p=[0.4, 0.3, 0.1, 0.2])
    kind = rng.choice(3, count, p=[0.35, 0.3, 0.35])
    area = skewed(np.take([62, 98, 150], kind), 0.22).round()
    built, days = rng.integers(1925, 2024, count), rng.integers(0, 700, count)
    worth = pd.Series(town).map(towns) * area**0.9 * 1.6 * (1 + (built - 1975) / 400 + days / 7000)
    table = pd.DataFrame(
        {
            "sale_id": [f"S{row + 1:04}" for row in range(count)],
            "town": town,
            "type": np.take(["Flat", "Terraced", "Detached"], kind),
            "beds": (area / 36 + rng.normal(0, 0.4, count)).round().clip(1).astype(int),
            "area_m2": area.astype(int),
            "built": built,
            "sold_on": np.datetime64("2025-01-01") + days,
            "price": skewed(worth, 0.07).round(-3).astype(int),
        }
    )
    table.loc[211, "price"] *= 10
    table.loc[540, "area_m2"] = round(table.area_m2[540] * 10.76)  # typed in square feet
    table.loc[733, "beds"] = 11
    return table


def pickups(count):
    stands = [(52.5251, 13.3694), (52.5219, 13.4132), (52.5075, 13.3326), (52.5030, 13.4690)]
    places = np.array([*stands, (52.51, 13.40)])
    place = rng.choice(5, count, p=[0.3, 0.22, 0.15, 0.08, 0.25])
    spread = np.where(place == 4, 0.022, 0.0009)[:, None] * [1, 1.64]
    north, east = rng.normal(places[place], spread).round(5).T
    trips = [f"T{row + 1:04}" for row in range(count)]
    return pd.DataFrame({"trip_id": trips, "latitude": north, "longitude": east})


OPENINGS = ["", "", "Hello, ", "Please help: ", "Quick question: ", "Since Monday "]
ENDINGS = ["", "", " Thanks.", " What can I do?", " Can you check?", " It is urgent."]
TOPICS = [
    (
        ["my invoice", "this month's bill", "the last invoice", "my bill", "the direct debit"],
        ["shows a double charge", "is higher than agreed", "has a charge I do not know"],
    ),
    (
        ["the router", "our wifi", "my internet connection", "the wifi router", "the broadband"],
        ["drops every few minutes", "is very slow at night", "loses its signal upstairs"],
    ),
    (
        ["my parcel", "the delivery of my phone", "my order", "the package", "the shipment"],
        ["has not arrived", "went to the wrong address", "is stuck with the courier"],
    ),
    (
        ["my password", "the login code", "my account login", "the password reset link"],
        ["is rejected by the app", "has expired and I am locked out", "does not let me sign in"],
    ),
]


def tickets(count):
    texts = {}
    while len(texts) < count:
        subjects, faults = TOPICS[rng.choice(4, p=[0.35, 0.3, 0.2, 0.15])]
        opening, subject, fault, ending = map(rng.choice, (OPENINGS, subjects, faults, ENDINGS))
        text = f"{opening}{subject} {fault}.{ending}"
        texts.setdefault((subject, fault, opening), text[0].upper() + text[1:])
    texts = list(texts.values())
    texts += [texts[7].lower(), texts[30] + "!!"]  # sent twice
    vectors = PCA(48, random_state=0).fit_transform(embed(texts)).astype(float).round(3)
    ids = [f"K{row + 1:03}" for row in range(len(texts))]
    return pd.DataFrame({"ticket_id": ids, "text": texts, "embedding": vectors.tolist()})


if __name__ == "__main__":
    january = customers(1000, 1)
    tables = {"january": january, "february": next_month(january), "sales": sales(900)}
    for name, table in (tables | {"pickups": pickups(600), "tickets": tickets(200)}).items():
        table.to_csv(HERE / f"{name}.csv", index=False)

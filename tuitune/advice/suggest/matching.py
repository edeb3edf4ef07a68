"""The cheapest way to give each row a column of its own, by shortest augmenting paths."""

from collections.abc import Sequence


def cheapest_matching(costs: Sequence[Sequence[int]]) -> list[int]:
    """Each row's column. There must be at least as many columns as rows."""
    columns = range(len(costs[0]) if costs else 0)
    price = [0] * len(columns)
    row_at: dict[int, int] = {}
    column_of: dict[int, int] = {}
    for newcomer, own in enumerate(costs):
        distance = {column: own[column] - price[column] for column in columns}
        came_from = dict.fromkeys(columns, newcomer)
        settled: dict[int, int] = {}
        while True:
            column = min(distance, key=distance.__getitem__)
            settled[column] = reached = distance.pop(column)
            if column not in row_at:
                break
            row = row_at[column]
            base = reached - costs[row][column] + price[column]
            for other, known in distance.items():
                if (through := base + costs[row][other] - price[other]) < known:
                    distance[other], came_from[other] = through, row
        for other, length in settled.items():
            price[other] += length - reached
        while column >= 0:
            row = row_at[column] = came_from[column]
            column_of[row], column = column, column_of.get(row, -1)
    return [column_of[row] for row in range(len(costs))]

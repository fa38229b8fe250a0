"""Listing labels.csv with the csv module, and no checks."""

import csv
import sys

with open("labels.csv", encoding="utf-8") as file:
    csv.writer(sys.stdout).writerows([row["file"], "", "", row["label"]] for row in csv.DictReader(file))

"""From a folder to a report and a classifier. The folders in `photos` stand in for a person."""

from pathlib import Path

import ulda_jax

files = Path("photos").glob("*/*")
truth = {file.relative_to("photos").as_posix(): file.parent.name for file in files}

project = ulda_jax.Project("photos", "labels.csv")  # and model=, seed=
project.label({path: truth[path] for path in project.suggest(30)})

predictions = project.predict()  # columns: predictions["path"], ["label"], ["confidence"], …
surest = [
    p for p, c in zip(predictions["path"], predictions["confidence"], strict=True) if c > 0.99
]
project.accept(surest[:24])  # predictions that the user looked at and let stand

project.label({path: truth[path] for path in project.audit(100)}, audit=True)
report = project.report()  # a dict, as `predict` writes it in JSON
print(report["shares"], report["accuracy"]["table"])
project.classifier().save("classifier.ulda")

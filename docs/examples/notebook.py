"""From an array of images to a data frame of predictions, as in a notebook."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

import ulda_jax

digits = load_digits(n_class=4)
images, truth = (digits.images[:200] * 15).astype(np.uint8), digits.target[:200]

# Images in memory go by their positions. With no table named, labels stay in memory.
project = ulda_jax.Project(
    images, model="facebook/dinov2-small@56", adapt=False
)  # for a quick look
project.label({i: truth[i] for i in project.suggest(16)})

predictions = project.predict()
print(predictions)
frame = pd.DataFrame(predictions)
chances = pd.DataFrame(predictions.probabilities, columns=predictions.classes)
print(frame.join(chances).nsmallest(3, "confidence"))

project.label({i: truth[i] for i in project.audit(60)}, audit=True)
accuracy = project.report()["accuracy"]["table"]
print("Accuracy {value:.0%}, from {low:.0%} to {high:.0%}".format(**accuracy))

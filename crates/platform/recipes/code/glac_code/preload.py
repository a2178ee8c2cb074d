"""Imported once, in the template, so that no sandbox waits for these libraries."""

import gc

import matplotlib.pyplot as plt
import pandas as pd

plt.plot(pd.DataFrame({"x": [1, 2]}))
plt.show()
# A collection would write to every object, and so unshare its page from the template's.
gc.freeze()

"""Three methods over three seeds on the demo's tasks, with its real model.

Run it with `python -m benchmarks.comparison`. It is kept in ./rsihub-demo, and resumes.
"""

from pathlib import Path

import rsihub
from rsihub.evidence.sections import as_markdown
from rsihub_demo import local_model, write_project

FOLDER = Path("rsihub-demo", "comparison")

# recipe.toml is the demo's, which adds failed train tasks to the prompt as worked examples.
EXAMPLES = """\
extends = "recipe.toml"
experiment.generations = 3
budget = {{ trials = 200, search_trials = 200 }}
operators = {{ rollout = {{ use = "core.train", size = 10 }}, analyze = "core.failures" }}
tasks.split = {{ train = 12, gate = 20, sealed = 50 }}

[models.mutator]
name = "{model.name}"
base_url = "{model.base_url}"
price = {{ input = 0, output = 0 }}
parameters = {{ temperature = 0.7, max_tokens = 256 }}
"""
COMPARE = """\
extends = "examples.toml"

[compare]
recipes = ["hill_climb", "gepa", "examples.toml"]
seeds = 3
parallel = 1  # the model answers one call at a time, and keeps only the last prompt cached
"""


def main() -> None:
    with local_model() as model:
        write_project(FOLDER, model)
        (FOLDER / "examples.toml").write_text(EXAMPLES.format(model=model), encoding="utf-8")
        (FOLDER / "compare.toml").write_text(COMPARE, encoding="utf-8")
        print(as_markdown(rsihub.compare(FOLDER / "compare.toml").sections()))


if __name__ == "__main__":
    main()

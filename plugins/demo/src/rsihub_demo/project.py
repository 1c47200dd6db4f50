"""Write the demo as an ordinary project: a recipe, an agent and its tasks."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import attrs
import tomlkit
from tomlkit.exceptions import TOMLKitError

from rsihub import RSIHubError, UsageError, default_method
from rsihub.templates import prompt
from rsihub_demo.endpoint import Endpoint

STARTER = Path(__file__).parent / "starter"
CREDIT = "CREDIT.md"


@attrs.frozen(kw_only=True)
class Project:
    """The arguments for `rsihub.run`."""

    recipe: Path
    workspace: Path


def write_project(
    folder: str | os.PathLike[str],
    model: Endpoint,
    *,
    seed: int = 0,
    generations: int | None = None,
) -> Project:
    """Write the demo into `folder`, or find it there. The user's edits are kept.

    The first seed and model get `recipe.toml` and `workspace`; each other pair gets a recipe and a
    workspace named after it. In a recipe that exists, only what the arguments give is set.
    """
    folder = Path(folder)
    try:
        _require_ours(folder)
        for name, content in _files().items():
            if not (folder / name).exists():
                _write(folder / name, content)
        project = _locate(folder, model, seed)
        recipe = _read(project.recipe) if project.recipe.exists() else _new_recipe(model)
        _update(recipe, model, seed, generations)
        _write(project.recipe, tomlkit.dumps(recipe).encode())
    except OSError as error:
        raise RSIHubError(
            f"Cannot write the demo to {folder}: {error.strerror}. Name another folder."
        ) from error
    return project


def _files() -> dict[str, bytes]:
    """The credit comes first, as it marks the folder as the demo's."""
    agent = prompt.files() | {prompt.prompt_file: (STARTER / "prompt.md").read_bytes()}
    return {
        CREDIT: (STARTER / CREDIT).read_bytes(),
        "tasks.jsonl": (STARTER / "tasks.jsonl").read_bytes(),
        **{f"agent/{name}": content for name, content in agent.items()},
    }


def _require_ours(folder: Path) -> None:
    taken = [name for name in ("recipe.toml", "agent", "tasks.jsonl") if (folder / name).exists()]
    if taken and not (folder / CREDIT).exists():
        raise UsageError(
            f"{folder / taken[0]} belongs to another project. Name a new folder for the demo."
        )


def _locate(folder: Path, model: Endpoint, seed: int) -> Project:
    label = "" if model.local else "-" + re.sub(r"[^\w.]+", "-", model.name)
    label += f"-seed-{seed}"
    if not (folder / f"recipe{label}.toml").exists() and _suits(
        folder / "recipe.toml", model, seed
    ):
        label = ""
    return Project(recipe=folder / f"recipe{label}.toml", workspace=folder / f"workspace{label}")


def _suits(path: Path, model: Endpoint, seed: int) -> bool:
    if not path.exists():
        return True
    recipe = _read(path)
    return (recipe["experiment"].get("seed", 0), recipe["models"]["solver"].get("name")) == (
        seed,
        model.name,
    )


def _read(path: Path) -> Any:
    remedy = "Correct it, or delete it to have it written again."
    try:
        recipe = tomlkit.parse(path.read_bytes().decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except TOMLKitError as error:
        raise UsageError(f"{path}: {error}. {remedy}") from error
    for name in ("experiment", "tasks", "models.solver"):
        table: Any = recipe
        for key in name.split("."):
            if not isinstance(table := table.get(key), dict):
                raise UsageError(f"{path}: the demo needs its [{name}] table. {remedy}")
    return recipe


def _new_recipe(model: Endpoint) -> Any:
    recipe: Any = tomlkit.parse((STARTER / "recipe.toml").read_bytes())
    recipe["extends"] = default_method()
    if recipe["extends"] != "hill_climb":
        del recipe["operators"]["rollout"]
    recipe["budget"].update(_caps(recipe, recipe["experiment"]["generations"]))
    if not model.local:
        # These suit the local model only: a reasoning model refuses such parameters.
        solver = recipe["models"]["solver"]
        del solver["price"], solver["parameters"], recipe["evaluator"]
    return recipe


def _caps(recipe: Any, generations: int) -> dict[str, int]:
    """About twice what hill climb can need. Another method may spend all that it is given."""
    own = {} if recipe.get("extends") == "hill_climb" else {"search_trials": 30 * generations or 1}
    return {"trials": 500 + 100 * generations, **own}


def _update(recipe: Any, model: Endpoint, seed: int, generations: int | None) -> None:
    recipe["experiment"]["seed"] = seed
    if generations is not None:
        budget = recipe.get("budget", {})
        for key, cap in _caps(recipe, recipe["experiment"].get("generations", 0)).items():
            if budget.get(key) == cap:  # A cap that the user chose is kept.
                budget[key] = _caps(recipe, generations)[key]
        recipe["experiment"]["generations"] = generations
    solver = recipe["models"]["solver"]
    solver.update(name=model.name, base_url=model.base_url)
    if model.api_key_env:
        solver["api_key_env"] = model.api_key_env
    else:
        solver.pop("api_key_env", None)  # the key of an earlier endpoint must not go to this one
    # The package may have been installed elsewhere since the recipe was written.
    packaged = STARTER / "tasks.jsonl"
    hidden = recipe["tasks"].get("hide", [])
    recipe["tasks"]["hide"] = [
        *(path for path in hidden if Path(path).parts[-3:] != packaged.parts[-3:]),
        str(packaged),
    ]


def _write(path: Path, content: bytes) -> None:
    """Whole or not at all, since a file that exists is never written afresh."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        draft = Path(scratch, path.name)
        draft.write_bytes(content)
        draft.replace(path)

"""`rsihub demo`. It is imported for `rsihub --help`, so the work is imported only when it runs."""

import json
import shlex
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path
from urllib.parse import urlsplit

import click

import rsihub_demo

PORT = 8360


@click.command()
@click.argument("folder", default="rsihub-demo", type=click.Path(file_okay=False, path_type=Path))
@click.option("--seed", default=0, show_default=True, help="Decides the split and the examples.")
@click.option(
    "--generations",
    type=click.IntRange(min=0),
    help="Candidates to propose, or for sieve 30 trials each. Raise it and run again to go on.",
)
@click.option("--base-url", metavar="URL", help="Use this OpenAI-compatible endpoint instead.")
@click.option("--model", metavar="NAME", help="The model's name at --base-url.")
@click.option("--api-key-env", metavar="VARIABLE", help="The variable with the key for --base-url.")
@click.option("--serve", is_flag=True, help="Only serve the local model, until Ctrl-C.")
@click.option(
    "--port",
    default=PORT,
    show_default=True,
    type=click.IntRange(0, 65535),
    help="The local model's port; 0 takes any free one.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def demo(
    folder: Path,
    seed: int,
    generations: int | None,
    base_url: str | None,
    model: str | None,
    api_key_env: str | None,
    serve: bool,
    port: int,
    as_json: bool,
) -> None:
    """Evolve a real agent with a small local model, and no key.

    Writes an ordinary project to FOLDER (by default rsihub-demo) and runs it. The first run
    downloads the model, 730 MB. Run it again to resume.
    """
    other = _other_endpoint(base_url, model, api_key_env)
    ctx = click.get_current_context()
    default = click.core.ParameterSource.DEFAULT
    given = {name for name in ctx.params if ctx.get_parameter_source(name) is not default}
    if other and "port" in given:
        raise click.UsageError("--port is the local model's, so leave it out with --base-url.")
    if serve:
        from rsihub_demo import server

        if other:
            raise click.UsageError("--serve serves the local model, so leave out --base-url.")
        if given & {"folder", "seed", "generations"}:
            raise click.UsageError("--serve takes no FOLDER, --seed or --generations.")
        server.serve(port, lambda endpoint: click.echo(_announcement(endpoint, as_json)))

    from rsihub.cli import run_and_report

    with nullcontext(other) if other else rsihub_demo.local_model(port) as endpoint:
        project = rsihub_demo.write_project(folder, endpoint, seed=seed, generations=generations)
        click.echo(f"[budget] in {project.recipe} sets the run's cap.", err=True)
        run_and_report(project.recipe, project.workspace, as_json=as_json)
    click.echo(_next_steps(project, endpoint), err=True)


def _other_endpoint(
    base_url: str | None, model: str | None, api_key_env: str | None
) -> "rsihub_demo.Endpoint | None":
    if base_url is None and model is None and api_key_env is None:
        return None
    if not (base_url and model):
        raise click.UsageError("Another endpoint needs both --base-url and --model.")
    return rsihub_demo.Endpoint(name=model, base_url=base_url, api_key_env=api_key_env)


def _announcement(endpoint: "rsihub_demo.Endpoint", as_json: bool) -> str:
    if as_json:
        return json.dumps({"name": endpoint.name, "base_url": endpoint.base_url})
    return f"Serving {endpoint.name} at {endpoint.base_url}. Ctrl-C stops it."


def _next_steps(project: "rsihub_demo.Project", endpoint: "rsihub_demo.Endpoint") -> str:
    # After `make demo` the program is not on the PATH.
    rsihub = "rsihub" if shutil.which("rsihub") else shlex.quote(sys.argv[0])
    recipe, workspace = shlex.quote(str(project.recipe)), shlex.quote(str(project.workspace))
    lines = [f"\nTo go on, raise `search_trials` in {recipe}, or else `generations`, then:"]
    if endpoint.local:
        port = urlsplit(endpoint.base_url).port
        option = "" if port == PORT else f" --port {port}"
        lines.append(f"  {rsihub} demo --serve{option}  # in another terminal")
    lines.append(f"  {rsihub} run {recipe} --workspace {workspace}")
    return "\n".join(lines)

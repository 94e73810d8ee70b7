"""`markovia show`."""

from markovia.cli.printing import print_result, wants_json


def command(model: str, /) -> None:
    """Print a saved model as tables.

    Args:
        model: A model file, or a model typed as tables.
    """
    from markovia.cli.hmm.inputs import load_model
    from markovia.saving.models import model_text

    loaded, reading = load_model(model)
    if wants_json():
        print(model_text(loaded, reading), end="")
        return
    options = [
        f"--{name.replace('_', '-')}"
        + ("" if value is True else f" {','.join(value) if isinstance(value, list) else value}")
        for name, value in reading.items()
    ]
    footer = f"\n\nReads data with {' '.join(options)}" if options else ""
    print_result(None, f"{loaded}{footer}")

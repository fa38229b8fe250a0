"""The `featstore` and `heads` commands. Each parses, calls one function and prints; heavy imports stay inside."""

import io
import json
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


class Commands(click.Group):
    """Results go to stdout and the rest to stderr; a user's mistake ends in a short message."""

    def invoke(self, context: click.Context) -> Any:
        for name in ("featstore", "heads"):
            logger = logging.getLogger(name)
            logger.handlers, logger.propagate = [logging.StreamHandler()], False
            logger.setLevel(logging.INFO)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # as in the files that are written, whatever the locale
        try:
            return super().invoke(context)
        except (BrokenPipeError, click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            from featstore import UsageError

            if isinstance(error, UsageError | OSError):
                raise click.ClickException(str(error)) from error
            raise


def _parse_weights(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.ClickException(f"--weights '{value}' names no network. Write it as NAME=FILE, like beats=FILE.")
    return dict(value.split("=", 1) for value in values)


def _parse_sizes(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[int | None]:
    sizes = [size.strip().lower() for value in values for size in value.split(",") if size.strip()]
    if wrong := [size for size in sizes if size != "all" and not size.isdecimal()]:
        raise click.ClickException(f"--n-per-class '{wrong[0]}' is no number. Give a list such as 5,10,50,all.")
    return [None if size == "all" else int(size) for size in sizes]


def _say_written(settings: dict[str, Any]) -> None:
    report = f" Open {Path(settings['out'], 'report.html')} for the report." * settings["report"]
    click.echo(f"Wrote {settings['out']}.{report}")


def options(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


SETTINGS = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110}
store_option = click.option("--store", default="features.zarr", metavar="PATH", help="The feature store.")
head_option = click.option("--head", default="head", metavar="FOLDER", help="A folder that `heads train` wrote.")
start_option = click.option(
    "--start",
    "start_s",
    type=float,
    metavar="S",
    help="Where the call begins in CLIP.  [default: its most active part]",
)
features_option = click.option(
    "--features", multiple=True, metavar="NAME[,NAME]", help="Entries.  [default: each backbone, and birdnet-species]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
report_option = click.option("--report/--no-report", default=True, help="Whether to write report.html and its plots.")
device_option = click.option("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps.")
weights_option = click.option(
    "--weights",
    multiple=True,
    metavar="NAME=FILE",
    callback=_parse_weights,
    help="A weights file in place of the download, for beats, birdnet, perch, leaf, resnet18 or another network.",
)
fit_options = options(
    click.option("--n-per-class", type=click.IntRange(1), help="Train on at most this many segments of each class."),
    click.option("--seed", type=click.IntRange(0), default=0),
    click.option("--out", default="head", metavar="FOLDER", help="Where to write the head."),
    report_option,
)
encoder_options = options(
    weights_option,
    device_option,
    click.option("--workers", type=int, help="Threads to use.  [default: one for each usable core]"),
)
class_from_option = click.option(
    "--class-from", metavar="SOURCE", help="Where class names come from: folder, filename, filename:REGEX or a column."
)
complete_option = click.option(
    "--complete", is_flag=True, help="Every call is boxed, so the time outside the boxes is background."
)
label_options = options(
    click.option(
        "--labels",
        metavar="PATH",
        help="A label file or a folder.  [default: annotations by the audio, else class folders]",
    ),
    class_from_option,
    click.option(
        "--group-by",
        metavar="PATTERN",
        help="Keep files together in a split: folder, folder:N (N levels up), or a regular expression on the name.",
    ),
)


@click.group(cls=Commands, context_settings=SETTINGS)
@click.version_option(package_name="featstore-heads")
def featstore() -> None:
    """Run frozen encoders over audio once, and keep the features in a Zarr store."""


@featstore.command()
@click.argument("audio", nargs=-1)
@store_option
@click.option(
    "--backbone",
    "backbones",
    multiple=True,
    metavar="NAME",
    help="denoised, spectral, mel, stft, mfcc, beats, leaf, mel-high, mel-low, dualstack, birdnet, perch or onnx@NAME; "
    "NAME@MODEL takes another timm encoder. Repeatable.  [default: the store's, else denoised]",
)
@click.option("--window", "window_s", type=float, help="Seconds in a segment.  [default: the store's, else 3]")
@click.option("--hop", "hop_s", type=float, help="Seconds between segments.  [default: the store's, else the window]")
@click.option(
    "--speed",
    type=float,
    help="Play files at this speed: 0.1 for bats, 10 for elephants. The window and hop are seconds as played; "
    "reported times are the file's own.  [default: the store's, else 1]",
)
@click.option("--channel", type=int, help="Take one channel, counted from 1.  [default: the store's, else their mean]")
@click.option("--maps", is_flag=True, help="Also keep the feature maps, which have a time axis.")
@click.option("--images", is_flag=True, help="Also keep the encoders' input images, for `heads finetune`.")
@click.option(
    "--with-denoised/--no-denoised", "with_default", default=True, help="Whether beats and leaf bring denoised along."
)
@click.option("--precision", type=click.Choice(["auto", "fp32", "fp16", "int8"], False), default="auto")
@encoder_options
@click.option("--ray", metavar="ADDRESS", help="Encode on a running Ray cluster: HOST:PORT, or auto.")
def extract(audio: tuple[str, ...], store: str, **settings: Any) -> None:
    """Encode whatever the store lacks of AUDIO (files or folders).

    By default, AUDIO is the store's remembered sources, else the current folder.
    """
    from featstore import extract, portable_path

    done = extract(audio, store, progress=True, **settings)
    for path, reason in done.skipped.items():
        click.echo(f"Skipped {click.format_filename(portable_path(path, Path.cwd()))}: {reason}.", err=True)
    click.echo(
        f"{store}: {done.encoded} files encoded ({done.segments} segments, {done.duration_s / 60:.1f} min), "
        f"{done.unchanged} unchanged, {len(done.skipped)} skipped. Backbones: {', '.join(done.backbones)}."
    )


@featstore.command()
@store_option
@json_option
def info(store: str, as_json: bool) -> None:
    """Show what a store holds."""
    from featstore import Store

    facts = Store(store).info()
    if as_json:
        return click.echo(json.dumps(facts, indent=1))
    click.echo(f"{store}: {facts['recordings']} recordings, {facts['duration_s'] / 3600:.2f} h")
    click.echo(f"{facts['segments']} segments of {facts['window_s']:g} s, one every {facts['hop_s']:g} s")
    played = f", channel {facts['channel']}" * bool(facts["channel"])
    played += f", at a speed of {facts['speed']:g}" * (facts["speed"] != 1)
    click.echo(f"from {', '.join(facts['sources'])}{played}")
    for name, entry in facts["backbones"].items():
        shape, maps = " x ".join(map(str, entry["shape"])), ", with maps" * entry["maps"]
        click.echo(f"  {name}: {shape}, {entry['precision']}, {entry['segments']} segments{maps}")


@featstore.command()
@store_option
def verify(store: str) -> None:
    """Check every shard by its checksum.

    Tables are restored from their second copies. Lost features give a non-zero exit, and the next `extract`
    encodes them again.
    """
    from featstore import name_some, verify

    found = verify(store, progress=True)
    for verb, paths in (("Restored", found.restored), ("Damaged:", found.damaged)):
        for path in paths:
            click.echo(f"{verb} {path}")
    click.echo(f"{store}: {found.shards} shards checked, {len(found.restored)} restored, {len(found.damaged)} damaged.")
    if found.to_encode:
        raise click.ClickException(f"{name_some(found.to_encode, 3)} lost features. Run `featstore extract` to repair.")


@featstore.command()
@click.argument("audio", nargs=-1)
@store_option
@click.option("--backbone", "backbones", multiple=True, metavar="NAME", help="Drop this backbone. Repeatable.")
@click.option("--missing", is_flag=True, help="Drop every recording whose file is gone.")
def remove(audio: tuple[str, ...], store: str, **settings: Any) -> None:
    """Drop the recordings of AUDIO (files or folders), or a backbone, from a store. No audio is touched."""
    from featstore import remove

    done = remove(audio, store, **settings)
    advice = " `featstore compact` frees their space." * bool(done.recordings)
    click.echo(f"{store}: removed {', '.join([*done.entries, f'{done.recordings} recordings'])}.{advice}")


@featstore.command()
@store_option
def compact(store: str) -> None:
    """Free the space of removed and changed recordings."""
    from featstore import compact

    click.echo(f"{store}: freed {compact(store) / 1e6:.1f} MB.")


@featstore.command("export")
@store_option
@click.option("--to", required=True, metavar="FILE", help="A name that ends in .h5 or .parquet.")
@click.option("--features", metavar="NAME[,NAME]", help="The entries to write.  [default: all]")
def export_store(store: str, to: str, features: str | None) -> None:
    """Write the features, with each segment's file and times, as HDF5 or Parquet."""
    from featstore import export

    click.echo(f"Wrote {export(to, store, entries=features.split(',') if features else ())} segments to {to}.")


@featstore.command()
@click.argument("clip")
@store_option
@start_option
@click.option("--top", type=click.IntRange(1), default=50, help="How many segments to give.")
@click.option("--per-recording", type=click.IntRange(1), metavar="N", help="Give at most N from any one recording.")
@click.option("--features", metavar="NAME", help="The entry to compare.  [default: the store's best]")
@click.option("--exact", is_flag=True, help="Read every segment, even of a store that is large enough for an index.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["csv", "raven", "clips"], False),
    help="[default: by the ending of --out, else csv]",
)
@click.option("--out", metavar="PATH", help="A file, or FOLDER/ for audio clips.  [default: standard output]")
@encoder_options
def search(output_format: str | None, out: str | None, **settings: Any) -> None:
    """List the segments that sound most like CLIP, an audio file."""
    from featstore import search, write_hits

    write_hits(search(progress=True, **settings), out, format=output_format)


@featstore.command()
@click.argument("name", type=click.Choice(["wmwb", "jeantet"], False))
@click.option("--to", "folder", metavar="FOLDER", help="Where to put it.  [default: its name]")
def fetch(name: str, folder: str | None) -> None:
    """Download the data set of SSL-Net (wmwb) or DualStack (jeantet)."""
    from featstore.datasets import fetch, next_commands

    click.echo("\n    ".join(["Next:", *next_commands(name, fetch(name, folder, progress=True))]))


@click.group(cls=Commands, context_settings=SETTINGS)
@click.version_option(package_name="featstore-heads")
def heads() -> None:
    """Train small classifiers on cached features, and predict with them."""


@heads.command()
@store_option
@label_options
@features_option
@click.option("--fusion", type=click.Choice(["fixed", "shared", "sampling"], False), help="How to join the branches.")
@click.option(
    "--classifier",
    type=click.Choice(["auto", "mlp", "ridge", "prototype", "attentive"], False),
    default="auto",
    help="auto is the MLP if --fusion is given, else the ridge head that validates best. "
    "prototype and attentive need a store made with --maps.",
)
@complete_option
@fit_options
def train(**settings: Any) -> None:
    """Train a head, and test it on groups that training never saw."""
    from heads import train
    from heads.text import figures_table

    click.echo(figures_table(train(**settings).metrics))
    _say_written(settings)


@heads.command()
@store_option
@label_options
@complete_option
@click.option("--preset", type=click.Choice(["sslnet", "dualstack"], False), help="Run a paper's grid.")
@click.option("--features", multiple=True, metavar="NAME[,NAME]", help="One set of entries. Repeat it for more sets.")
@click.option("--fusion", "fusions", multiple=True, metavar="A,B", help="Any of fixed, shared, sampling.")
@click.option("--classifier", "classifiers", multiple=True, metavar="A,B", help="Any of auto, mlp, ridge.")
@click.option(
    "--n-per-class", multiple=True, metavar="N,N", callback=_parse_sizes, help="Sizes, or all.  [default: 5,10,20,50]"
)
@click.option("--seeds", type=click.IntRange(1), default=5, help="How many seeds.")
@click.option(
    "--split",
    type=click.Choice(["group", "segment"], False),
    default="group",
    help="segment lets training hear the test recordings: its figures are optimistic.",
)
@click.option("--out", default="sweep", metavar="FOLDER", help="Where to write. A stopped sweep goes on from there.")
@report_option
@device_option
def sweep(**settings: Any) -> None:
    """Train and test heads over features, fusions, sample sizes and seeds."""
    from heads import sweep
    from heads.text import text_table

    done = sweep(progress=True, **settings)
    for table in done.tables:
        click.echo(f"{table.title}\n{text_table(table.header, table.rows)}\n{table.note}\n")
    click.echo(f"Tested on {done.split}.")
    _say_written(settings)


@heads.command()
@store_option
@label_options
@click.option("--features", required=True, metavar="NAME[,NAME]", help="Entries that were extracted with --images.")
@complete_option
@click.option("--epochs", type=click.IntRange(1), default=30)
@fit_options
@weights_option
@device_option
def finetune(**settings: Any) -> None:
    """Train image encoders whole, as DualStack does. A stopped run goes on from its last epoch."""
    from heads.finetune import finetune
    from heads.text import figures_table

    click.echo(figures_table(finetune(progress=True, **settings).metrics))
    _say_written(settings)


@heads.command()
@click.argument("path")
@class_from_option
def labels(path: str, class_from: str | None) -> None:
    """Print the events in a label file or a folder, as CSV."""
    from heads import read_labels
    from heads.labels.listing import write_events

    found = read_labels(path, class_from=class_from)
    write_events(found, sys.stdout)
    click.echo("\n".join([f"Labels from {found.source}.", *found.notes]), err=True)


@heads.command()
@head_option
@store_option
@click.option("--labels", required=True, metavar="PATH", help="A label file or a folder.")
@class_from_option
@complete_option
@device_option
@json_option
def evaluate(as_json: bool, **settings: Any) -> None:
    """Test a head on labelled recordings that it has never seen."""
    from heads import evaluate
    from heads.text import figures_table

    metrics = evaluate(**settings)
    click.echo(json.dumps(metrics, indent=1) if as_json else figures_table(metrics))


@heads.command()
@click.argument("audio", nargs=-1)
@click.option("--store", metavar="PATH", help="The store to score if no AUDIO is given.  [default: features.zarr]")
@click.option(
    "--head", multiple=True, default=["head"], metavar="FOLDER", help="A folder that `heads train` wrote. Repeatable."
)
@click.option("--per", type=click.Choice(["segment", "recording"], False), default="segment")
@click.option(
    "--hop", "hop_s", type=float, help="Seconds between the segments of AUDIO.  [default: --store's, else the head's]"
)
@click.option("--min-score", type=float, help="Name a species only at this score or above, from 0 to 1.")
@click.option("--precision", type=float, help="Use the thresholds that gave this precision on held-out recordings.")
@click.option("--merge", is_flag=True, help="Join neighbouring hits of a species into events.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["csv", "parquet", "raven", "audacity"], False),
    help="[default: by the ending of --out, else csv]",
)
@click.option("--out", metavar="PATH", help="A file, or FOLDER/ for a file per recording.  [default: standard output]")
@click.option("--summary", metavar="FOLDER", help="Also write totals and a plot of detections over time there.")
@encoder_options
def predict(per: str, output_format: str | None, out: str | None, summary: str | None, **settings: Any) -> None:
    """Name the species in AUDIO (files or folders), or in a store."""
    from heads import predict, summarise, write_predictions

    progress = out is not None or not sys.stdout.isatty()  # a bar would break up rows on the screen
    found = predict(per=per, progress=progress, **settings)
    write_predictions(summarise(found, summary) if summary else found, out, per=per, format=output_format)


@heads.command()
@store_option
@click.option("--labels", default="review.csv", metavar="FILE.csv", help="Where answers are kept, and taken up again.")
@click.option("--search", "clip", metavar="CLIP", help="Start from the segments that sound most like this audio file.")
@start_option
@click.option("--head", metavar="FOLDER", help="Start from this head's detections.")
@click.option("--label", metavar="NAME", help="The species to ask about.")
@features_option
@click.option("--audio", metavar="FOLDER", help="Where the recordings are now, if they have moved.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port on 127.0.0.1; 0 takes a free one.")
@click.option("--browser/--no-browser", default=True, help="Whether to open the page.")
@weights_option
def review(**settings: Any) -> None:
    """Label segments by ear in a local page, which learns what to ask next."""
    from heads import review

    review(**settings)


@heads.command()
@head_option
@click.option("--to", required=True, metavar="FILE.onnx", help="Where to write.")
def export(head: str, to: str) -> None:
    """Write a head as an ONNX graph: features in, scores out."""
    from heads import export_head

    export_head(head, to=to)
    click.echo(f"Wrote {to}.")

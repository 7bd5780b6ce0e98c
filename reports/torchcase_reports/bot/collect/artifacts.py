"""Downloads a job's artifact and parses the results in it.

A pull request's code wrote the artifact, so its size, its number of files and its contents are all checked.
"""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import TypeVar

from msgspec.structs import replace

from torchcase_reports.bot.github.api import tolerating
from torchcase_reports.bot.github.records import Artifact, WorkflowRun
from torchcase_reports.bot.github.repo import Repo
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import Results
from torchcase_reports.triage.inputs import CiJob, ResultFile
from torchcase_reports.triage.loading import parse_file

J = TypeVar("J", bound=CiJob)
PREFIX = "torchcase-"
MAX_ZIP_BYTES = 64 * 2**20
MAX_FILES = 1_000
# For all the artifacts of one commit.
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_ARTIFACTS = 100


class Unreadable(Exception):
    """An artifact cannot be used. The message says why, in words for the comment."""


def artifact_name(job: str) -> str:
    """Return the name under which a job uploads its results."""
    return slug(PREFIX + job)


def slug(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name).strip("-").lower()


def result_uploads(repo: Repo, run: WorkflowRun) -> list[Artifact]:
    """List the run's artifacts that hold results."""
    return [artifact for artifact in repo.artifacts(run) if artifact.name.lower().startswith(PREFIX)]


class ArtifactReader:
    """Reads the artifacts of one commit, within limits that they share."""

    def __init__(self, repo: Repo, commit: str) -> None:
        self._repo = repo
        self._commit = commit
        self._bytes_left = MAX_UNPACKED_BYTES
        self._artifacts_left = MAX_ARTIFACTS

    def with_results(self, job: J, artifact: Artifact) -> J:
        """Return the job with the artifact's files, or as `missing` if they cannot be read."""
        try:
            return replace(job, files=self._read(artifact))
        except Unreadable as problem:
            failed = "the job failed, and " if job.state == "failed" else ""
            return replace(job, state="missing", reason=f"{failed}{problem}")

    def _read(self, artifact: Artifact) -> tuple[ResultFile, ...]:
        archive = self._download(artifact)
        try:
            files = tuple(parse_file(data, name) for name, data in self._unpack(archive))
        except UserError as error:
            raise Unreadable(str(error)) from None
        if not files:
            raise Unreadable("its artifact holds neither results.json nor a JUnit file")
        if any(isinstance(file, Results) and file.commit not in ("", self._commit) for file in files):
            raise Unreadable("its results name another commit than the one that the job ran for")
        return files

    def _download(self, artifact: Artifact) -> bytes:
        self._artifacts_left -= 1
        if artifact.expired:
            raise Unreadable("its artifact has expired")
        if self._artifacts_left < 0:
            raise Unreadable(f"the commit has more than {MAX_ARTIFACTS} artifacts of results")
        with tolerating(404, 410):
            fits = artifact.size_in_bytes <= MAX_ZIP_BYTES
            archive = self._repo.download(artifact, MAX_ZIP_BYTES) if fits else b""
            if not fits or len(archive) > MAX_ZIP_BYTES:
                raise Unreadable(f"its artifact is larger than {MAX_ZIP_BYTES >> 20} MiB")
            return archive
        raise Unreadable("its artifact has expired or was deleted")

    def _unpack(self, archive: bytes) -> Iterator[tuple[str, bytes]]:
        try:
            with zipfile.ZipFile(io.BytesIO(archive)) as opened:
                entries = [entry for entry in opened.infolist() if _is_results(entry.filename)]
                if len(entries) > MAX_FILES:
                    raise Unreadable(f"its artifact holds more than {MAX_FILES:,} files of results")
                for entry in sorted(entries, key=lambda entry: entry.filename):
                    yield entry.filename[-100:], self._extract(opened, entry)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError):
            raise Unreadable("its artifact is not a readable zip file") from None

    def _extract(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
        # Python unpacks the other methods without regard to the size that it is asked for.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile
        if entry.file_size > self._bytes_left:
            raise Unreadable(f"the commit's results unpack to more than {MAX_UNPACKED_BYTES >> 20} MiB")
        self._bytes_left -= entry.file_size
        with archive.open(entry) as file:
            return file.read(entry.file_size + 1)


def _is_results(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return name == "results.json" or name.endswith(".xml")

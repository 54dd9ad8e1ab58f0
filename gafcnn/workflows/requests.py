"""The keys of the commands that work from a saved run or a file, rather than from YAML groups."""

from pydantic import Field

from gafcnn.config import Device, Frozen, Request


class Resume(Frozen):
    resume: str
    input: str | None = None
    device: Device | None = None


class Predict(Request):
    run: str
    input: str
    output: str | None = None
    device: Device = "auto"


class Eval(Request):
    run: str
    input: str | None = None
    device: Device = "auto"
    baselines: bool = True
    report: bool = True


class Encode(Frozen):
    input: str
    output: str | None = None
    pictures: int = Field(8, ge=0, le=1000)

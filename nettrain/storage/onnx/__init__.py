"""A model as ONNX: the data's encoding, then the same inference plan that the back ends run."""

from pathlib import Path

from nettrain.extras import require
from nettrain.storage.atomic import replacing
from nettrain.storage.model import Model


def write_onnx(model: Model, path: Path) -> None:
    require("onnx", "Export to ONNX")
    from nettrain.storage.onnx.caveats import warn_of_caveats
    from nettrain.storage.onnx.model import to_onnx

    content = to_onnx(model).SerializeToString()
    with replacing(path) as temporary:
        temporary.write_bytes(content)
    warn_of_caveats(model.encoding)

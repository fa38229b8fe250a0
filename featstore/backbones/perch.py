"""`perch`: the embedding of Perch 2, from its ONNX conversion."""

from featstore.backbones.base import Backbone, Request
from featstore.backbones.onnx_encoder import Description, described
from featstore.backbones.weights import from_hub

# The form without the DFT operator, which not every ONNX Runtime provider has.
REPOSITORY, FILENAME = "justinchuby/Perch-onnx", "perch_v2_no_dft.onnx"
# The peak is the one that Perch's own library, perch-hoplite, scales to.
DESCRIPTION = Description(rate_hz=32_000, input_samples=160_000, output="embedding", peak=0.25, licence="Apache-2.0")
EMBEDDING_WIDTH = 1536


def build(request: Request) -> Backbone:
    request.refuse_encoder()
    weights = request.weights.find("perch") or from_hub("perch", REPOSITORY, FILENAME, None)
    return described(request.name, "perch", weights, DESCRIPTION, EMBEDDING_WIDTH)

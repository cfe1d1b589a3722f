"""The small model that turns a text into a vector. Importing this loads numpy and onnxruntime."""

from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import well_formed

_MAX_TOKENS = 128  # the length that the model was trained on


class Embedder:
    """Safe to share between threads. Each call keeps to one core and releases the GIL."""

    def __init__(self, weights: Path, tokenizer: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        try:
            words = Tokenizer.from_file(str(tokenizer))
            words.padding, words.truncation = None, Truncation(_MAX_TOKENS)
            self._tokenizer = words.compile()
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise RepoMasterError(
                f"The embedding model is damaged; delete {tokenizer.parent} to download it again."
            ) from error

    def embed(self, text: str) -> NDArray[np.float32]:
        """A vector of length 1.

        One text a call: batches are hardly faster on a CPU, and the quantized model would let a text's
        companions change its vector.
        """
        ids = np.array([self._tokenizer.encode(well_formed(text)).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector: NDArray[np.float32] = self._session.run(None, inputs)[0][0].mean(axis=0)
        vector /= np.linalg.norm(vector)
        return vector

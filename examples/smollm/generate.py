"""Answers a question with SmolLM2-135M-Instruct, by taking the likeliest token at each step."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

CHAT = "<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"


def generate(
    onnxc: str, program: Path, decoder: dict[str, int], prompt: list[int], scratch: Path
) -> Iterator[int]:
    """Yields tokens without end. The keys and values of all layers share one .npy file."""
    logits, past, present = (scratch / f"{name}.npy" for name in ("logits", "past", "present"))
    cache_count = 2 * decoder["num_hidden_layers"]
    empty = np.zeros((1, decoder["num_key_value_heads"], 0, decoder["head_size"]), np.float32)
    with past.open("wb") as file:
        for _ in range(cache_count):
            np.save(file, empty)

    new, total = prompt, len(prompt)
    while True:
        ids, mask = f"1x{len(new)}xi64={' '.join(map(str, new))}", f"1x{total}xi64=1"
        inputs = [f"--input={spec}" for spec in (ids, mask, f"*{past}")]
        outputs = [f"--output={spec}" for spec in (f"@{logits}", *[f"+{present}"] * cache_count)]
        subprocess.run(
            [onnxc, "run", program, *inputs, *outputs], check=True, stdout=subprocess.PIPE
        )
        present.replace(past)
        token = int(np.load(logits)[0, -1].argmax())
        yield token
        new, total = [token], total + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("onnxc", help="the onnxc program")
    parser.add_argument("folder", type=Path, help="what onnxruntime-genai's builder wrote")
    parser.add_argument("question")
    parser.add_argument("--max-tokens", type=int, default=100, help="default: 100")
    args = parser.parse_args()

    config = json.loads((args.folder / "genai_config.json").read_text())["model"]
    tokenizer = Tokenizer.from_file(str(args.folder / "tokenizer.json"))
    prompt = tokenizer.encode(CHAT.format(question=args.question)).ids
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "model.oxc")
        subprocess.run(
            [args.onnxc, "compile", args.folder / "model.onnx", "-o", program], check=True
        )
        tokens = generate(args.onnxc, program, config["decoder"], prompt, Path(scratch))
        answer = takewhile(lambda token: token != config["eos_token_id"], tokens)
        text = DecodeStream()  # Holds back a character until all of its tokens have come.
        for token in islice(answer, args.max_tokens):
            print(text.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()

"""Export a Llama-style decoder from PyTorch, and generate text with it.

    pip install '.[onnx]' torch transformers onnxscript
    python examples/generate_text.py "The lighthouse keeper opened the door and" --tokens 8

The engine goes from a token's id to the next one's, and keeps the key-value cache. The host only
tokenizes. The default model is Hugging Face's SmolLM2-135M-Instruct (Apache-2.0), 269 MB.
"""

import argparse
import tempfile
from pathlib import Path

import openane
from openane.compiler import WEIGHT_FORMS

STATE = {"keys": "next_keys", "values": "next_values"}


def export_step(name: str, path: Path, context: int) -> None:
    """One token's step, with all layers' caches in two tensors of a fixed size."""
    import torch
    from transformers import AutoModelForCausalLM, StaticCache

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

        def forward(self, token, position, keys, values):
            cache = StaticCache(self.model.config, context)
            for layer, k, v in zip(cache.layers, keys, values, strict=True):
                layer.lazy_initialization(k, v)
                layer.keys, layer.values = k.clone(), v.clone()
                layer.cumulative_length = position[0, 0].clone()
            seen = (torch.arange(context) <= position)[None, None]
            logits = self.model(token, seen, position, past_key_values=cache).logits
            new = ((layer.keys, layer.values) for layer in cache.layers)
            return logits.argmax(-1), *map(torch.stack, zip(*new, strict=True))

    step = Step().eval()
    size = step.model.config
    shape = (size.num_hidden_layers, 1, size.num_key_value_heads, context, size.head_dim)
    inputs = (torch.tensor([[1]]), torch.tensor([[1]]), torch.zeros(shape), torch.zeros(shape))
    names = {
        "input_names": ["token", "position", *STATE],
        "output_names": ["next", *STATE.values()],
    }
    torch.onnx.export(step, inputs, path, verbose=False, **names)


def generate(session: openane.Session, prompt: list[int], count: int):
    """Each token that follows the prompt, greedily."""
    for position in range(len(prompt) + count - 1):
        if position < len(prompt):
            token = prompt[position]
        token = int(session.run({"token": token, "position": position}).outputs["next"].item())
        if position + 1 >= len(prompt):
            yield token


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The lighthouse keeper opened the door and")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=8, help="how many to add (default 8)")
    parser.add_argument("--weights", choices=WEIGHT_FORMS)
    parser.add_argument("--backend", choices=["golden", "rtl"], default="golden")
    options = parser.parse_args()
    try:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(options.model)
        if not (prompt := tokenizer.encode(options.prompt)) or options.tokens < 1:
            parser.error("give a prompt and at least one token")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "step.onnx")
            export_step(options.model, path, len(prompt) + options.tokens)
            program = openane.compile(path, weights=options.weights)
        print(options.prompt, end="", flush=True)
        with openane.Engine(options.backend) as engine:
            for token in generate(engine.session(program, STATE), prompt, options.tokens):
                print(tokenizer.decode(token), end="", flush=True)
        print()
    except (openane.Error, OSError, ImportError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()

"""Trains a small convolutional network on handwritten digits; writes digits.onnx and sample.txt.

Needs PyTorch, onnx and scikit-learn, which ships the data set. README.md credits it.
"""

from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

HERE = Path(__file__).resolve().parent
HELD_OUT = 360  # The last images are never trained on.
DARKEST = 16
EPOCHS = 30
BATCH = 32


class Digits(nn.Module):
    """From images [batch, 1, 8, 8] of ink levels 0 to 16, to a score for each digit."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, padding=1),
            nn.BatchNorm2d(32),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Dropout(0.3),
            nn.Linear(32 * 4 * 4, 10),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images / DARKEST)


def train(images: Tensor, labels: Tensor) -> nn.Module:
    model = Digits()
    optimiser = torch.optim.AdamW(model.parameters(), lr=2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimiser.step()
        schedule.step()
    return nn.Sequential(model, nn.Softmax(dim=1)).eval()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)  # PyTorch's low bits depend on the thread count.
    data = load_digits()
    images = torch.tensor(data.images, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(data.target)

    model = train(images[:-HELD_OUT], labels[:-HELD_OUT])
    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    print(f"{(model(images).argmax(1) == labels).sum()} of {HELD_OUT} held-out images are right")

    sample = images[labels == 3][:1]
    rows = (" ".join(f"{level:2.0f}" for level in row) for row in sample[0, 0])
    (HERE / "sample.txt").write_text("\n".join(rows) + "\n")
    torch.onnx.export(
        model,
        (sample,),
        HERE / "digits.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()

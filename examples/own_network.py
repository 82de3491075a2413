"""Train a network of your own with zsl's prototype loss, and test it on classes that it has not seen."""

import torch

import zsl

torch.manual_seed(0)
N_WAY, N_SHOT, N_QUERY = 5, 5, 10
support_labels, query_labels = (torch.arange(N_WAY).repeat_interleave(n) for n in (N_SHOT, N_QUERY))
network = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Linear(64, 16))


def draw(centres: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Made-up examples: 8 numbers tell the class, and 24 are noise. Put your own data here."""
    signal = centres[:, labels] + 0.3 * torch.randn(len(centres), len(labels), 8)
    return torch.cat([signal, 3 * torch.randn(len(centres), len(labels), 24)], -1)


def episode_scores(n_episode: int) -> torch.Tensor:
    """Returns (n_episode, N_WAY * N_QUERY, N_WAY), for new classes in every episode."""
    centres = torch.randn(n_episode, N_WAY, 8)
    prototypes = zsl.class_means(network(draw(centres, support_labels)), support_labels, N_WAY)
    return zsl.prototype_scores(network(draw(centres, query_labels)), prototypes)


def accuracy() -> float:
    return (episode_scores(200).argmax(-1) == query_labels).float().mean().item()


before = accuracy()
optimizer = torch.optim.Adam(network.parameters(), 0.01)
for _ in range(200):
    optimizer.zero_grad()
    zsl.prototype_loss(episode_scores(8), query_labels).backward()
    optimizer.step()
after = accuracy()
print(f"5-way 5-shot accuracy: {before:.0%} before training, {after:.0%} after")

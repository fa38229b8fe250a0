"""Exact t-SNE (van der Maaten and Hinton, 2008) of a few hundred points.

At that size it takes less time than scikit-learn needs to be imported.
"""

import numpy as np

PERPLEXITY = 30
STEPS, EXAGGERATED_STEPS, EXAGGERATION = 350, 80, 8.0


def tsne(points: np.ndarray) -> np.ndarray:
    """(point, width) -> (point, 2). It starts from the principal components, so the same points give the same map."""
    count = len(points)
    centred = (points - points.mean(axis=0)).astype(np.float32)
    if count < 2 or not centred.any():
        return np.zeros((count, 2), np.float32)
    centred /= np.abs(centred).max()
    gram = centred @ centred.T
    attraction, position = _affinities(gram), _principal_components(gram)
    exaggerated = EXAGGERATION * attraction
    velocity, gain = np.zeros_like(position), np.ones_like(position)
    rate = count / EXAGGERATION
    for step in range(STEPS):
        early = step < EXAGGERATED_STEPS
        gradient = _gradient(position, exaggerated if early else attraction)
        gain = np.where(gradient * velocity < 0, gain + 0.2, np.maximum(gain * 0.8, 0.01))
        velocity = (0.5 if early else 0.8) * velocity - rate * gain * gradient
        position += velocity
    return position


def _affinities(gram: np.ndarray) -> np.ndarray:
    """The joint probabilities of being neighbours, with each point's width bisected to meet the perplexity."""
    count, squares = len(gram), np.diag(gram)
    perplexity = max(min(PERPLEXITY, (count - 1) / 3), 1)
    distance = squares[:, None] + squares - 2 * gram
    np.fill_diagonal(distance, np.inf)
    nearest = np.argsort(distance, axis=1)[:, : min(3 * PERPLEXITY, count - 1)]
    near = np.take_along_axis(distance, nearest, axis=1).astype(float)
    near -= near[:, :1]
    near /= near[:, -1:] + 1e-12
    log_precision = np.zeros((count, 1))
    for stride in 8 / 2 ** np.arange(16):
        energy = near * np.exp(log_precision)
        weight = np.exp(-np.minimum(energy, 40))
        total = weight.sum(axis=1, keepdims=True)
        entropy = np.log(total) + (weight * energy).sum(axis=1, keepdims=True) / total
        log_precision += np.where(entropy > np.log(perplexity), stride, -stride)
    conditional = np.zeros_like(gram)
    np.put_along_axis(conditional, nearest, weight / total, axis=1)
    return (conditional + conditional.T) / (2 * count)


def _principal_components(gram: np.ndarray) -> np.ndarray:
    axes = np.random.default_rng(0).standard_normal((len(gram), 2), np.float32)
    for _ in range(10):
        axes = np.linalg.qr(gram @ axes)[0]
    return axes * 1e-3


def _gradient(position: np.ndarray, attraction: np.ndarray) -> np.ndarray:
    """A quarter of the gradient of the Kullback-Leibler divergence."""
    squares, ones = (position**2).sum(axis=1, keepdims=True), np.ones((len(position), 1), np.float32)
    kernel = np.hstack([position, squares + 1, ones]) @ np.hstack([-2 * position, ones, squares]).T  # 1 + distance²
    np.reciprocal(kernel, out=kernel)
    np.fill_diagonal(kernel, 0)
    force = kernel * (-1 / (kernel @ ones).sum())
    force += attraction
    force *= kernel
    pull = force @ np.hstack([position, ones])
    return pull[:, 2:] * position - pull[:, :2]

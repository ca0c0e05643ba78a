"""Teacher forcing, intermediate losses and a curriculum in a plain PyTorch loop."""

import torch
from torch.utils.data import BatchSampler

from nmndsl.backends.neural.model import NeuralModel
from nmndsl.data.scene_features import SceneFeatures
from nmndsl.synthesis import generate_scenes, synthesize
from nmndsl.training.curriculum import Curriculum, CurriculumSampler
from nmndsl.training.executor import describe
from nmndsl.training.guidance import TeacherForcing, forcing_probability, guided_loss
from nmndsl.training.prepare import prepare

scenes = generate_scenes(100, seed=0)
store = prepare(synthesize(scenes, 1000), SceneFeatures(scenes), scenes)
sampler = CurriculumSampler(store.difficulty, Curriculum(strategy="levels", size=256))
model = NeuralModel(describe(store))
optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)

step = 0
for epoch in range(sampler.iterations):
    sampler.set_epoch(epoch)
    for rows in BatchSampler(sampler, 128, drop_last=False):
        batch, step = store.batch(rows, "soft"), step + 1
        forcing = TeacherForcing(batch.targets, forcing_probability(epoch), seed=step)
        loss = guided_loss(model(batch, hooks=[forcing]), batch.answers, batch.targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"{sampler.describe(epoch)}: loss {loss.item():.2f}")

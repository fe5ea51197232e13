"""A tiny language model with dropout, for 10 steps in epochs of 4. Its first attempt waits at step 5 to be warned."""

import os
import time

import torch
import transformers

from crossdock import Task, huggingface

task = Task.init()
first_attempt = len(task.export_task()["attempts"]) == 1


class Pause(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        # Only the last rank waits, so the others learn of the warning from it.
        if args.process_index == args.world_size - 1:
            print(f"step {state.global_step}", flush=True)
            while first_attempt and state.global_step == 5 and not task.should_stop():
                time.sleep(0.02)


def make_trainer(*callbacks, **settings):
    transformers.set_seed(0)
    config = transformers.GPT2Config(vocab_size=50, n_positions=8, n_embd=16, n_layer=1, n_head=2)
    rows = torch.randint(50, (16 * int(os.environ.get("WORLD_SIZE", 1)), 8))
    return transformers.Trainer(
        transformers.GPT2LMHeadModel(config),
        transformers.TrainingArguments(
            output_dir="out",
            max_steps=10,
            learning_rate=0.01,
            per_device_train_batch_size=2,
            gradient_accumulation_steps=2,
            use_cpu=True,
            ddp_backend="gloo" if "WORLD_SIZE" in os.environ else None,
            disable_tqdm=True,
            report_to="none",
            **settings,
        ),
        train_dataset=[{"input_ids": row, "labels": row} for row in rows],
        callbacks=list(callbacks),
    )


resumed = make_trainer(Pause(), save_steps=4)
huggingface.train(resumed, every_steps=7)
unbroken = make_trainer(save_strategy="no")
unbroken.train()

if resumed.is_world_process_zero():
    pairs = zip(resumed.model.parameters(), unbroken.model.parameters(), strict=True)
    print("largest difference", max((one - other).abs().max().item() for one, other in pairs))
    print("left behind:", *sorted(os.listdir("out")))

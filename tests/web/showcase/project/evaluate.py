"""Reports on the model in `model`, with a plot and an artifact of every kind."""

import wave
from pathlib import Path

import matplotlib.pyplot as plt
import network
import numpy as np
import pandas as pd
import plotly.graph_objects as go

from crossdock import Task

task = Task.init(project_name="Chat", task_name="Evaluate")
log = task.get_logger()
weights, answers = network.load("model")
questions, labels, _ = network.read_facts("data/facts.jsonl")
inputs, rng = network.encode(questions), np.random.default_rng(0)
topics = [answer.rstrip(".").split()[-1] for answer in answers]

for percent in range(0, 100, 5):
    chances = network.forward(weights, inputs * (rng.random(inputs.shape) * 100 >= percent))[1]
    log.report_scalar("accuracy", "with text hidden", float((chances.argmax(1) == labels).mean()), percent)
    if percent % 30 == 0:
        pixels = np.kron(chances.T, np.ones((24, 6)))
        log.report_image("chances", "by question", iteration=percent, image=pixels)
        said = f"Q: {questions[0]}\nA: {answers[chances[0].argmax()]}"
        log.report_text_sample("answers", "first question", said, iteration=percent)

hidden, chances = network.forward(weights, inputs)
picked = chances.argmax(1)
frame = pd.DataFrame({"question": questions, "answer": [topics[each] for each in picked]})
frame = frame.assign(confidence=chances.max(1), right=picked == labels)
log.report_table("predictions", "all questions", table_plot=frame)
log.report_single_value("accuracy", float(frame["right"].mean()))
log.report_histogram("answers given", "count", values=np.bincount(picked), xlabels=topics)

points = hidden @ np.linalg.svd(hidden - hidden.mean(0))[2][:2].T
figure = go.Figure(layout={"xaxis_title": "first component", "yaxis_title": "second component"})
for label, topic in enumerate(topics):
    x, y = points[labels == label].T
    figure.add_scatter(x=x, y=y, mode="markers", name=topic, text=frame["question"][labels == label])
log.report_plotly("hidden layer", "principal components", figure=figure)

drawing, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
axes.hist(weights["hidden"].ravel(), bins=60)
axes.set(xlabel="weight", ylabel="count")
log.report_matplotlib_figure("weights", "hidden layer", drawing)

with wave.open("weights.wav", "wb") as sound:
    sound.setparams((1, 1, 8000, 0, "NONE", ""))
    sound.writeframes((128 + 40 * weights["hidden"].clip(-1, 1)).astype("uint8").tobytes())
log.report_media("weights", "as sound", local_path="weights.wav")

Path("report.html").write_text(
    f"<!doctype html><html lang=en><title>Report</title><h1>Predictions</h1><p id=rows></p>{frame.to_html()}"
    "<script>rows.textContent = `${document.querySelectorAll('tbody tr').length} questions`</script>"
)
drawing.savefig("weights.png")
task.upload_artifact("report", Path("report.html"))
task.upload_artifact("weights histogram", Path("weights.png"))
task.upload_artifact("predictions", frame, metadata={"split": "all"})
task.upload_artifact("chances", chances)
task.upload_artifact("summary", {"questions": len(frame), "right": int(frame["right"].sum())})
print(frame.head(10).to_string())

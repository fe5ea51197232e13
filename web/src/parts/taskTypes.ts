import type { Got } from "@/api/types";

const LABELS: Record<Got<"TaskType">, string> = {
  training: "Training",
  testing: "Testing",
  inference: "Inference",
  data_processing: "Data processing",
  application: "Application",
  monitor: "Monitor",
  controller: "Controller",
  optimizer: "Optimizer",
  service: "Service",
  qc: "Quality control",
  custom: "Custom",
};

export const TASK_TYPES = Object.entries(LABELS).map(([value, label]) => ({ value, label }));
export const typeLabel = (type: Got<"TaskType">) => LABELS[type];

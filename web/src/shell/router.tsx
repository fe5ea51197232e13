import type { ComponentType } from "react";
import { createBrowserRouter, Navigate } from "react-router";

import { Broken, NoSuchPage } from "./Broken";
import { Shell } from "./Shell";

/** These addresses are public: people keep them, and the command line prints them. */
const PAGES: Record<string, () => Promise<{ default: ComponentType }>> = {
  projects: () => import("@/pages/projects/ProjectsPage"),
  tasks: () => import("@/pages/tasks/TasksPage"),
  "tasks/new": () => import("@/pages/task-form/NewTaskPage"),
  "tasks/:id/edit": () => import("@/pages/task-form/EditTaskPage"),
  "tasks/:id/:tab?": () => import("@/pages/task/TaskPage"),
  compare: () => import("@/pages/compare/ComparePage"),
  models: () => import("@/pages/models/ModelsPage"),
  "models/:id": () => import("@/pages/models/ModelPage"),
  datasets: () => import("@/pages/datasets/DatasetsPage"),
  "datasets/:id": () => import("@/pages/datasets/DatasetPage"),
  apps: () => import("@/pages/apps/AppsPage"),
  "apps/engines/:name": () => import("@/pages/apps/DeployPage"),
  "apps/workbenches/:name": () => import("@/pages/apps/WorkbenchPage"),
  endpoints: () => import("@/pages/endpoints/EndpointsPage"),
  "endpoints/:id/:tab?": () => import("@/pages/endpoints/EndpointPage"),
  pipelines: () => import("@/pages/pipelines/PipelinesPage"),
  "pipelines/:id": () => import("@/pages/pipelines/PipelinePage"),
  sweeps: () => import("@/pages/sweeps/SweepsPage"),
  "sweeps/:id": () => import("@/pages/sweeps/SweepPage"),
  "orchestration/:tab?": () => import("@/pages/orchestration/OrchestrationPage"),
  "settings/:tab?": () => import("@/pages/settings/SettingsPage"),
  login: () => import("./LoginPage"),
};

const lazily = (load: () => Promise<{ default: ComponentType }>) => async () => ({
  Component: (await load()).default,
});

export const router = createBrowserRouter([
  {
    ErrorBoundary: Broken,
    HydrateFallback: () => null,
    children: [
      { path: "sign-in", lazy: lazily(() => import("./SignInPage")) },
      { path: "sign-in/return", lazy: lazily(() => import("./ReturnPage")) },
      {
        Component: Shell,
        children: [
          { index: true, element: <Navigate to="/projects" replace /> },
          ...Object.entries(PAGES).map(([path, load]) => ({
            path,
            lazy: lazily(load),
            ErrorBoundary: Broken,
          })),
          { path: "*", Component: NoSuchPage },
        ],
      },
    ],
  },
]);

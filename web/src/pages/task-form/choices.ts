/** The names that the form offers. */
import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import { useVolumes } from "@/pages/apps/catalogue";

const namesOf = ({ items }: { items: { name: string }[] }) =>
  [...new Set(items.map(({ name }) => name))].sort();

export const useSecretNames = () =>
  useLive({
    key: ["secret names"],
    on: { access: true },
    read: (signal) => answer(api.GET("/api/v1/secrets", { signal })).then(namesOf),
  }).data ?? [];

export const useVolumeNames = () => namesOf({ items: useVolumes().data ?? [] });

/** Of the newest only. Any other can be typed. */
export const useDatasetNames = () =>
  useLive({
    key: ["dataset names"],
    on: { dataset: true },
    read: (signal) =>
      answer(api.GET("/api/v1/datasets", { params: { query: { limit: 200 } }, signal })).then(namesOf),
  }).data ?? [];

export const useModelNames = () =>
  useLive({
    key: ["model names"],
    on: { model: true },
    read: (signal) =>
      answer(api.GET("/api/v1/models", { params: { query: { limit: 200 } }, signal })).then(namesOf),
  }).data?.map((name) => `${name}@latest`) ?? [];

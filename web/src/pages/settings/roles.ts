import type { Got } from "@/api/types";

export type Role = Got<"Role">;

export const ROLES: Record<Role, string> = {
  viewer: "Reads everything of the team's, and calls its endpoints.",
  member: "Also runs tasks, and manages models, endpoints, secrets and webhooks.",
  admin: "Also manages the team's members and their tokens.",
};

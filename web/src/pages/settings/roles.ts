import type { Got } from "@/api/types";

export type Role = Got<"Role">;

export const ROLES: Record<Role, string> = {
  viewer: "Read all of the team's work, and call its endpoints.",
  member: "Run tasks, and manage models, endpoints, secrets and webhooks.",
  admin: "Do all that a member may, and manage members and their tokens.",
};

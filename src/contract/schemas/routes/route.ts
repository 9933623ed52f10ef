import type { z } from 'zod';
import type { Role } from '../../roles.js';

/** Routing, the role check, validation, the OpenAPI document and the client all read this. */
export interface Route {
  method: 'GET' | 'PUT' | 'PATCH' | 'POST' | 'DELETE';
  path: string;
  summary: string;
  /** Who may use it. Without this, only admins may, and auditors too if it is a GET. */
  roles?: readonly Role[];
  /** For a role that may send only some of the body's fields, those fields. */
  fieldsFor?: Partial<Record<Role, readonly string[]>>;
  /** Its reply has an ETag and, if it is a write, it takes If-Match. */
  isTagged?: true;
  /** It answers with a file, so its `response` is empty. */
  isDownload?: true;
  params?: z.ZodObject;
  query: z.ZodObject;
  body?: z.ZodType;
  response: z.ZodObject;
}

export function rolesOf({ method, roles }: Route): readonly Role[] {
  return roles ?? (method === 'GET' ? ['admin', 'auditor'] : ['admin']);
}

/** For the reference and the OpenAPI document. */
export function describeRoles(route: Route): string {
  const described = rolesOf(route).map((role) => {
    const fields = route.fieldsFor?.[role];
    return fields ? `${role} (only ${fields.join(', ')})` : role;
  });
  return `Roles: ${described.join(', ')}.`;
}

export const ADMIN_AND_BILLING = ['admin', 'billing'] as const;

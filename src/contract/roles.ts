/** Someone whom the identity provider gives several roles has the first of them. */
export const ROLES = ['admin', 'auditor', 'billing'] as const;
export type Role = (typeof ROLES)[number];

/** What to call someone who has each role, and what they may do. */
export const ROLE_WORDS: Record<Role, { holder: string; may: string }> = {
  admin: { holder: 'an admin', may: 'read and change everything' },
  auditor: { holder: 'an auditor', may: 'read everything, and change nothing' },
  billing: {
    holder: 'a billing operator',
    may: "read accounts, calls and usage, and set accounts' plans, overrides, credits and refunds",
  },
};

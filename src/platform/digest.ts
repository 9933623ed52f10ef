import { hash } from 'node:crypto';

/** SHA-256 in base64url. These are stored and handed out, so the form cannot change. */
export const digestOf = (text: string): string => hash('sha256', text, 'base64url');

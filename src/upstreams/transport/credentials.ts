import type { Destination } from './destination.js';

/** Headers that authenticate a request, in lower case. They replace configured ones. */
export type Credentials = Record<string, string>;

/** Supplies credentials that must be fetched or computed. A skill with fixed headers has none. */
export interface CredentialProvider {
  /** Asked before each request. Rejects with a SkillFailure, and the request is then not sent. */
  credentialsFor(destination: Destination): Promise<Credentials>;
  /** Credentials for one more attempt after a 401, or undefined if none are worth trying. */
  replace(refused: Credentials, destination: Destination): Promise<Credentials> | undefined;
  /** Reports that the replacement got a 401 too. */
  replacementRefused(destination: Destination): void;
  close(): Promise<void>;
}

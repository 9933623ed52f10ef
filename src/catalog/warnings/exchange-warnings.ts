// Warnings about `oauth.exchange`, which serves only callers who bring an issuer's own token.

import type { SettingProblem } from '../../platform/validation.js';
import type { FileSettings } from '../file/file-schema.js';
import type { SkillConfig } from '../file/skill-schema.js';

function concernsAbout({ auth }: FileSettings): string[] {
  if (!auth) return ["needs an issuer's token, but auth is not set, so every call is unavailable"];
  if (!auth.some(({ signIn }) => signIn)) return [];
  return [
    'a client that connects through signIn gets a grant, and has no token to exchange, so its ' +
      'calls are unavailable. {caller.jwt} works for every caller',
  ];
}

export function exchangeWarnings(settings: FileSettings, skills: SkillConfig[]): SettingProblem[] {
  return skills
    .filter(({ oauth }) => oauth?.exchange)
    .flatMap(({ isImported, service }) => {
      const path = [isImported ? 'services' : 'skills', service.id, 'oauth', 'exchange'];
      return concernsAbout(settings).map((message) => ({ path, message }));
    });
}

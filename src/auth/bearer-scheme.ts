import passport from 'passport';
import { Strategy } from 'passport-http-bearer';
import { GatewayError } from '../errors/gateway-error.js';
import { Refusal } from './refusal.js';

type Middleware = (request: object, response: object, next: (error: Error) => void) => void;

/** Runs `verify` on the token in an Authorization header. Rejects with Refusal if it has none. */
export function bearerScheme<Verified extends object>(
  verify: (token: string) => Promise<Verified>,
): (authorization: string | undefined) => Promise<Verified> {
  // Registered by name: given the strategy itself, passport would share it between requests.
  const authenticator = new passport.Passport().use(
    new Strategy((token, done) => void verify(token).then((result) => done(null, result), done)),
  );

  return (authorization) =>
    new Promise((resolve, reject) => {
      const finish = (error: Error | null, result?: Verified, _?: unknown, status?: number) => {
        if (result) resolve(result);
        else reject(error ?? new Refusal(status === 400 ? 'malformed header' : 'no token'));
      };
      // The strategy would also take a token from the query or the body, so it is shown neither.
      // It knows one space after the scheme; RFC 6750 allows several.
      const request = { headers: { authorization: authorization?.replace(/ +/, ' ') } };
      const middleware = authenticator.authenticate('bearer', finish) as Middleware;
      middleware(request, {}, reject);
    });
}

/** The 401 for a refusal, with its RFC 6750 challenge. Parameters must need no escaping. */
export function unauthorized(
  { code, explanation }: Refusal,
  parameters: Record<string, string | undefined>,
): GatewayError {
  const challenge = Object.entries({
    ...parameters,
    error: code,
    error_description: code && explanation,
  })
    .filter(([, value]) => value)
    .map(([name, value]) => `${name}="${value}"`);
  const headers = { 'www-authenticate': `Bearer ${challenge.join(', ')}` };
  return new GatewayError('unauthorized', explanation, { headers });
}

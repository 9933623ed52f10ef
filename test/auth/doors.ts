import 'reflect-metadata';
import { ConfigModule } from '@nestjs/config';
import { Test } from '@nestjs/testing';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { IdentityModule } from '../../src/identity/identity.module.js';
import { BearerGuard, McpBearerGuard } from '../../src/identity/guards.js';
import { KeyRing } from '../../src/identity/keys/key-ring.js';
import { OperatorGuard } from '../../src/identity/operators/operator-guard.js';
import { Environment } from '../../src/platform/environment.js';
import { Catalog } from '../../src/catalog/catalog.js';
import { fileSchema } from '../../src/catalog/file/file-schema.js';
import { Database } from '../../src/platform/database/database.js';
import { GatewayError } from '../../src/platform/errors.js';
import { Log } from '../../src/platform/telemetry/log.js';
import { SECRET } from '../support/callers.js';

export const PUBLIC_URL = 'https://gateway.test';

const LIMITS = { default: 'unlimited' };
const GUARDS = { a2a: BearerGuard, mcp: McpBearerGuard, admin: OperatorGuard };

/** The guards as Nest builds them, in this process, so that a test can move their clock. */
export async function openDoors(auth) {
  const file = fileSchema.parse({
    auth,
    plans: { free: {}, pro: LIMITS, enterprise: LIMITS, café: LIMITS },
    skills: { search: { url: 'http://127.0.0.1/never-called' } },
  });
  const settings = {
    environment: new Environment({ OSTIARY_SECRET: SECRET }),
    snapshot: { ...file, publicUrl: PUBLIC_URL, usedClaims: [] },
  };
  const lines = [];
  const write = (fields, message) => lines.push({ ...fields, message });
  const config = ConfigModule.forRoot({ ignoreEnvFile: true, load: [() => settings] });
  const app = await Test.createTestingModule({ imports: [config, IdentityModule] })
    .overrideProvider(Log)
    .useValue({ debug: write, info: write, warn: write, error: write })
    .overrideProvider(Database)
    .useValue({})
    .overrideProvider(KeyRing)
    .useValue({ isRecent: true, isRevoked: () => false, requireUnrevoked: async () => {} })
    .compile();
  await app.init();

  function activate(request, door = 'a2a') {
    // Fastify gives every request its route's parameters.
    request.params ??= {};
    return app.get(GUARDS[door]).canActivate(new ExecutionContextHost([request]));
  }

  /** Resolves to the identity or operator, or to what the refusal said. */
  async function knockWith(request, door) {
    try {
      await activate(request, door);
      return { outcome: 'admitted', ...request.identity, ...request.operator };
    } catch (error) {
      if (!(error instanceof GatewayError)) throw error;
      const { kind, detail, retryAfter, headers } = error;
      const challenge = headers?.['www-authenticate'];
      return { outcome: kind, detail, retryAfter, challenge, logged: lines.at(-1)?.message };
    }
  }

  const knock = (token, door) => knockWith(bearing(token), door);
  const outcome = async (token, door) => (await knock(token, door)).outcome;
  const catalog = app.get(Catalog);
  return { catalog, lines, activate, knockWith, knock, outcome, close: () => app.close() };
}

export function bearing(token) {
  return { headers: { authorization: `Bearer ${token}` } };
}

/** Replaces the clocks, the intervals and the issuers' deadlines. Sockets keep real time. */
export function useMovableClock() {
  const doNotFake = ['nextTick', 'queueMicrotask', 'hrtime', 'setImmediate', 'clearImmediate'];
  jest.useFakeTimers({ doNotFake: [...doNotFake, 'setTimeout', 'clearTimeout'] });
  jest.spyOn(AbortSignal, 'timeout').mockImplementation((milliseconds) => {
    const deadline = new AbortController();
    const timer = setInterval(() => {
      clearInterval(timer);
      deadline.abort();
    }, milliseconds).unref();
    return deadline.signal;
  });
}

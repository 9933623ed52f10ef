// Starts and stops the application.
// - No port opens until the database is migrated, and the public one opens last.
// - A route belongs to the admin listener unless it declares otherwise (platform/http/routes.ts).
// - A drain saves every admitted call before anything closes.
// - Closing finishes even if a dependency hangs, and leaves nothing open in the process.

import { NestFactory } from '@nestjs/core';
import { FastifyAdapter, type NestFastifyApplication } from '@nestjs/platform-fastify';
import type { FastifyReply } from 'fastify';
import { randomBytes } from 'node:crypto';
import { ChangeNotices } from '../api/mcp/notices/change-notices.js';
import { Follower } from '../calls/follower.js';
import { Runner } from '../calls/runner.js';
import { WaitingTasks } from '../calls/waiting-tasks.js';
import { Catalog } from '../catalog/catalog.js';
import { BearerGuard } from '../identity/guards.js';
import { Ledger } from '../metering/ledger/ledger.js';
import { Database } from '../platform/database/database.js';
import { Environment, urlOf } from '../platform/environment.js';
import { sendProblem } from '../platform/http/reply.js';
import { Log } from '../platform/telemetry/log.js';
import { Tracer } from '../platform/telemetry/tracer.js';
import { VERSION } from '../platform/version.js';
import { Reloader } from '../reload/reloader.js';
import { Upstreams } from '../upstreams/upstreams.js';
import { AppModule } from './app.module.js';
import { drain } from './drain.js';
import { Listeners } from './listeners.js';
import { addRequestHooks } from './request-hooks.js';

// How long to wait for a database or a trace collector that may be down.
const CLOSE_TIMEOUT_MS = 2000;

export interface Gateway {
  log: Log;
  /** Reads the configuration again, on this replica alone. */
  reload(): void;
  /** Resolves when no call is running any more. */
  drain(): Promise<void>;
  close(): Promise<void>;
}

/** Waits for `work`, and resolves to undefined if it takes longer than `milliseconds`. */
export function atMost<T>(milliseconds: number, work: Promise<T>): Promise<T | undefined> {
  let timer: NodeJS.Timeout;
  const late = new Promise<undefined>((resolve) => {
    timer = setTimeout(() => resolve(undefined), milliseconds);
  });
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}

async function closeApp(app: NestFastifyApplication): Promise<void> {
  const database = app.get(Database);
  app.get(Listeners).close();
  const closing = [app.get(Upstreams).close(), app.close(), app.get(Tracer).close()];
  await atMost(CLOSE_TIMEOUT_MS, Promise.allSettled(closing));
  // Every call is saved by now. Only the embedded database has anything left to write.
  const closed = database.close();
  await (database.isEmbedded ? closed : atMost(CLOSE_TIMEOUT_MS, closed));
}

async function createApp(variables: NodeJS.ProcessEnv): Promise<NestFastifyApplication> {
  const replica = randomBytes(4).toString('hex');
  let requests = 0;
  const adapter = new FastifyAdapter({
    genReqId: () => `${replica}-${(++requests).toString(36)}`,
    // An account id in a path may be long, and three times longer once escaped.
    routerOptions: { ignoreTrailingSlash: true, maxParamLength: 4096 },
    frameworkErrors: (_error: Error, _request: unknown, reply: FastifyReply) =>
      sendProblem(reply, 400, 'The URL is too long, or has a bad % escape.'),
  });
  const app = await NestFactory.create<NestFastifyApplication>(AppModule.from(variables), adapter, {
    bodyParser: false,
    logger: false,
    abortOnError: false,
  });
  addRequestHooks(
    adapter.getInstance(),
    app.get(Catalog),
    app.get(BearerGuard),
    app.get(Listeners),
  );
  return app;
}

export async function startGateway(variables: NodeJS.ProcessEnv): Promise<Gateway> {
  const app = await createApp(variables);
  const [env, catalog, log] = [app.get(Environment), app.get(Catalog), app.get(Log)];
  const [database, listeners, reloader] = [
    app.get(Database),
    app.get(Listeners),
    app.get(Reloader),
  ];
  try {
    await app.init();
    const fastify = app.getHttpAdapter().getInstance();
    await fastify.ready();
    await listeners.open((request, response) => fastify.routing(request, response), env);
  } catch (error) {
    await closeApp(app);
    throw error;
  }
  const where = { publicUrl: catalog.current.publicUrl, adminUrl: urlOf(env.adminAddress) };
  const storage = database.isEmbedded ? 'embedded' : 'server';
  log.info(
    { version: VERSION, ...where, database: storage, configuration: reloader.latest.version },
    'ready',
  );

  return {
    log,
    reload: () => void reloader.reload('signal'),
    drain() {
      const [runner, follower, ledger] = [app.get(Runner), app.get(Follower), app.get(Ledger)];
      const [waitingTasks, notices] = [app.get(WaitingTasks), app.get(ChangeNotices)];
      const work = { listeners, runner, follower, ledger, waitingTasks, notices };
      return drain(work, catalog.current.shutdownGrace);
    },
    close: () => closeApp(app),
  };
}

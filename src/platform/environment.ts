import { mkdirSync } from 'node:fs';
import { isIP, isIPv6 } from 'node:net';
import { resolve } from 'node:path';
import { z } from 'zod';
import { invalidSettings, validate } from './validation.js';

const port = z
  .string()
  .refine((digits) => /^[1-9]\d*$/.test(digits) && Number(digits) < 65_536, {
    message: 'expected a port number from 1 to 65535',
  })
  .transform(Number);

const host = z.string().refine((name) => isIP(name) !== 0 || /^[\p{L}\p{N}_.-]+$/u.test(name), {
  message: "expected an IP address or a host's name alone: no http://, port, brackets or quotes",
});

// Matches a password with an unescaped # / or ?, whose start the driver would read as the port.
const CUT_PASSWORD = /^[^/]*\/\/[^/?#@]*:[^/?#@]*(#|\/[^?]*@|\?[^=]*@)/;

const variables = z
  .object({
    DATABASE_URL: z
      .string()
      .regex(/^postgres(ql)?:\/\//, 'expected a URL that starts with postgres://')
      .refine((url) => !CUT_PASSWORD.test(url), 'percent-encode any of # / ? % in the password')
      .optional(),
    OSTIARY_SECRET: z.string().min(32, 'expected at least 32 characters').optional(),
    HOST: host.default('127.0.0.1'),
    PORT: port.default(8080),
    OSTIARY_ADMIN_HOST: host.default('127.0.0.1'),
    OSTIARY_ADMIN_PORT: port.default(8081),
    OSTIARY_LOG_LEVEL: z.enum(['debug', 'info', 'warn', 'error', 'silent']).default('info'),
    OTEL_SDK_DISABLED: z.string().toLowerCase().optional(),
    OTEL_TRACES_EXPORTER: z.string().optional(),
    OTEL_EXPORTER_OTLP_ENDPOINT: z.string().optional(),
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: z.string().optional(),
    OTEL_EXPORTER_OTLP_PROTOCOL: z.string().default('http/protobuf'),
    OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: z.string().optional(),
  })
  .refine((env) => env.OSTIARY_SECRET !== undefined || env.DATABASE_URL === undefined, {
    path: ['OSTIARY_SECRET'],
    message: 'is required with DATABASE_URL, so that every replica accepts the same tokens',
  })
  .refine((env) => env.PORT !== env.OSTIARY_ADMIN_PORT || env.HOST !== env.OSTIARY_ADMIN_HOST, {
    path: ['OSTIARY_ADMIN_PORT'],
    message: 'expected another port than PORT',
  });

export type TraceExport = 'http/protobuf' | 'http/json' | 'console';

function traceExport(env: z.output<typeof variables>): TraceExport | undefined {
  const endpoint = env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT ?? env.OTEL_EXPORTER_OTLP_ENDPOINT;
  const exporter = env.OTEL_TRACES_EXPORTER ?? (endpoint ? 'otlp' : 'none');
  if (env.OTEL_SDK_DISABLED === 'true' || exporter === 'none') return undefined;
  if (exporter === 'console') return exporter;

  const protocol = env.OTEL_EXPORTER_OTLP_TRACES_PROTOCOL ?? env.OTEL_EXPORTER_OTLP_PROTOCOL;
  if (exporter === 'otlp' && (protocol === 'http/protobuf' || protocol === 'http/json')) {
    return protocol;
  }
  throw invalidSettings('The environment', [
    exporter === 'otlp'
      ? { path: ['OTEL_EXPORTER_OTLP_PROTOCOL'], message: 'expected http/protobuf or http/json' }
      : { path: ['OTEL_TRACES_EXPORTER'], message: 'expected otlp, console or none' },
  ]);
}

export function configPathIn(source: NodeJS.ProcessEnv): string {
  return source.OSTIARY_CONFIG?.trim() || 'ostiary.yaml';
}

export function dataDirIn(source: NodeJS.ProcessEnv): string {
  return resolve(source.OSTIARY_DATA_DIR?.trim() || '.ostiary');
}

// For a Service named ostiary-admin, Kubernetes sets OSTIARY_ADMIN_PORT=tcp://10.0.0.7:8081 in every
// pod. Its other variables for a Service have names that Ostiary does not read.
const SERVICE_LINK = /^(\w+_)?PORT=(tcp|udp|sctp):\/\//;

/** Ignores Kubernetes' service links, and the empty variables that compose files and shells set. */
function variablesSetIn(source: NodeJS.ProcessEnv): Record<string, string> {
  const trimmed = Object.entries(source).map(([name, value = '']) => [name, value.trim()] as const);
  return Object.fromEntries(
    trimmed.filter(([name, value]) => value !== '' && !SERVICE_LINK.test(`${name}=${value}`)),
  );
}

export interface Address {
  host: string;
  port: number;
}

/** The process's variables, validated. Also their injection token. */
export class Environment {
  readonly configPath: string;
  readonly databaseUrl?: string;
  readonly dataDir: string;
  readonly secret?: string;
  readonly publicAddress: Address;
  readonly adminAddress: Address;
  readonly logLevel: string;
  readonly tracing?: TraceExport;

  constructor(source: NodeJS.ProcessEnv = process.env) {
    const env = validate(variables, variablesSetIn(source), 'The environment');
    this.configPath = configPathIn(source);
    this.databaseUrl = env.DATABASE_URL;
    this.dataDir = dataDirIn(source);
    this.secret = env.OSTIARY_SECRET;
    this.publicAddress = { host: env.HOST, port: env.PORT };
    this.adminAddress = { host: env.OSTIARY_ADMIN_HOST, port: env.OSTIARY_ADMIN_PORT };
    this.logLevel = env.OSTIARY_LOG_LEVEL;
    this.tracing = traceExport(env);
  }
}

export function isWildcard(host: string): boolean {
  return /^[0.:]+$/.test(host);
}

/** The URL at which this machine reaches a listener. */
export function urlOf({ host, port }: Address): string {
  const reachable = isWildcard(host) ? '127.0.0.1' : host;
  return `http://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${port}`;
}

/** A new data folder is for its owner alone. One that exists is the user's, and keeps its mode. */
export function prepareDataDir(dataDir: string): void {
  mkdirSync(dataDir, { recursive: true, mode: 0o700 });
}

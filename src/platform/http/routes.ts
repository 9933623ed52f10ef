import { RouteConfig } from '@nestjs/platform-fastify';

/** Where a route is served and how its body is read. The server applies this before any guard. */
export interface Serving {
  /** The default is `admin`, so a route that declares nothing is private. */
  listener?: 'public' | 'admin' | 'both';
  /**
   * Collects the body as `request.rawBody`: `large` up to `limits.requestBytes`, and `small` up to
   * 64 KiB. By default the body is discarded.
   */
  body?: 'large' | 'small';
  /** False for routes that a cookie authenticates. By default, any origin may read a public reply. */
  cors?: false;
}

declare module 'fastify' {
  interface FastifyContextConfig {
    serving?: Serving;
  }
}

export const Served = (serving: Serving): MethodDecorator => RouteConfig({ serving });

/** A route on the public listener. */
export const Public = (options: Omit<Serving, 'listener'> = {}): MethodDecorator =>
  Served({ listener: 'public', ...options });

import { readdir, readFile } from 'node:fs/promises';
import { extname } from 'node:path';
import { Injectable, type OnModuleInit } from '@nestjs/common';

export interface Asset {
  type: string;
  content: Buffer;
}

const BUILT = new URL('../../console/', import.meta.url);
const NONCE_PLACEHOLDER = '__STYLE_NONCE__';
const TYPES: Record<string, string> = {
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
};

/** The built console. It is held in memory, so no request ever names a path on disk. */
@Injectable()
export class ConsoleFiles implements OnModuleInit {
  private html = '';
  private readonly assets = new Map<string, Asset>();

  async onModuleInit(): Promise<void> {
    this.html = await readFile(new URL('index.html', BUILT), 'utf8');
    for (const name of await readdir(new URL('assets', BUILT))) {
      const content = await readFile(new URL(`assets/${name}`, BUILT));
      this.assets.set(name, { type: TYPES[extname(name)] ?? 'application/octet-stream', content });
    }
  }

  page(styleNonce: string): string {
    return this.html.replace(NONCE_PLACEHOLDER, styleNonce);
  }

  asset(name: string): Asset | undefined {
    return this.assets.get(name);
  }
}

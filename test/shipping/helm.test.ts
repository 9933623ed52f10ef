import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { load } from '../config/folder.js';
import { describeOnPostgres } from '../support/databases.js';
import { Gateway, newCaller, SECRET } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { eventually } from '../support/servers.js';
import { Cluster, KUBERNETES } from './cluster.js';

const CHART = resolve('deploy/helm');
const CONFIG = `# Text that a template could damage: "é" \\n {{ .Values }} 📚
publicUrl: https://agents.example.com
plans: { pro: { default: unlimited } }
services:
  desk:
    command: [${process.execPath}, ${resolve('test/support/upstreams/stdio-server.mjs')}]
    include: '*'
    env:
      API_KEY: \${DESK_KEY}
      REGION: \${REGION}
`;
const plans = { pro: { default: 'unlimited' } };
const skills = { idle: { url: 'http://127.0.0.1:1' } };
const PATHS = {
  deployments: '/apis/apps/v1',
  networkpolicies: '/apis/networking.k8s.io/v1',
  poddisruptionbudgets: '/apis/policy/v1',
};

describeIfInstalled(KUBERNETES, 'the Helm chart', () => {
  const cluster = new Cluster();
  const gateways = [];
  let lock;

  /** The flags that give Helm these values, with the files as the docs pass them. */
  function flagsFor({ config = CONFIG, lock = '', ...values }) {
    const all = { image: 'ostiary:1', existingSecret: 'keys', env: { REGION: 'north' }, ...values };
    return [
      ...['--namespace', 'shop', '--values', cluster.write('values.json', JSON.stringify(all))],
      ...['--set-file', `config=${cluster.write('ostiary.yaml', config)}`],
      ...['--set-file', `lock=${cluster.write('ostiary.lock.json', lock)}`],
    ];
  }
  const render = (values) => cluster.helm('template', 'ostiary', CHART, ...flagsFor(values));
  const pathOf = (kind) => `${PATHS[kind] ?? '/api/v1'}/namespaces/shop/${kind}`;
  const stored = async (kind, name = 'ostiary') =>
    (await cluster.api('GET', `${pathOf(kind)}/${name}`)).body;

  /** Resolves to the template of the pods, as the API server holds it. */
  async function install(values = {}) {
    await cluster.helm('upgrade', '--install', 'ostiary', CHART, ...flagsFor(values));
    return (await stored('deployments')).spec.template;
  }

  beforeAll(async () => {
    const author = await Gateway.create(CONFIG, { DESK_KEY: 'for-the-sync', REGION: 'south' });
    gateways.push(author);
    await Promise.all([cluster.start(), author.cli(['sync'])]);
    lock = readFileSync(join(author.folder, 'ostiary.lock.json'), 'utf8');
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await cluster.api('POST', '/api/v1/namespaces', { metadata: { name: 'shop', labels } });
  }, 240_000);
  afterAll(() => Promise.all([cluster, ...gateways].map((each) => each.destroy())));

  test('has only fields that the API server knows, with every option set', async () => {
    const manifest = await render({
      lock,
      imagePullSecrets: [{ name: 'pull' }],
      maxUnavailable: '25%',
      service: { type: 'LoadBalancer', port: 80, annotations: { team: 'api' } },
      volumes: [{ name: 'ca', secret: { secretName: 'ca' } }],
      volumeMounts: [{ name: 'ca', mountPath: '/etc/ca' }],
      podAnnotations: { team: 'api' },
      serviceAccountName: 'gateway',
      nodeSelector: { pool: 'api' },
      tolerations: [{ key: 'api', operator: 'Exists' }],
    });
    const objects = parseAllDocuments(manifest).map((document) => document.toJS());
    expect(objects).toHaveLength(6);
    for (const object of objects) {
      const kind = `${object.kind.toLowerCase().replace(/y$/, 'ie')}s`;
      const path = `${pathOf(kind)}?dryRun=All&fieldValidation=Strict`;
      object.metadata.name = 'trial';
      expect(await cluster.api('POST', path, object)).toMatchObject({ status: 201 });
    }
  });

  test('has pods that meet the restricted security standard', async () => {
    const { spec } = await install();
    const create = () =>
      cluster.api('POST', `${pathOf('pods')}?dryRun=All`, { metadata: { name: 'pod' }, spec });
    expect(await create()).toMatchObject({ status: 201 });
    delete spec.containers[0].securityContext;
    expect((await create()).body.message).toContain('violates PodSecurity');
  });

  test('selects its pods everywhere, and keeps the admin port private', async () => {
    const { metadata } = await install({ service: { type: 'NodePort' }, admin: { allowFrom: [] } });
    const { labels } = metadata;
    expect((await stored('services')).spec).toMatchObject({
      type: 'NodePort',
      selector: labels,
      ports: [{ targetPort: 'public' }],
    });
    expect((await stored('services', 'ostiary-admin')).spec).toMatchObject({
      type: 'ClusterIP',
      selector: labels,
      ports: [{ targetPort: 'admin' }],
    });
    expect((await stored('poddisruptionbudgets')).spec.selector.matchLabels).toEqual(labels);
    const { podSelector, ingress } = (await stored('networkpolicies')).spec;
    expect(podSelector.matchLabels).toEqual(labels);
    expect(ingress).toEqual([{ ports: [{ port: 8080, protocol: 'TCP' }] }]);
  });

  test('replaces its pods when a file changes, and not when it is scaled', async () => {
    const first = await install({ lock });
    expect(await install({ lock, replicas: 3, strategy: 'Recreate' })).toEqual(first);
    expect(await install({ lock: `${lock}\n` })).not.toEqual(first);
    expect(await install({ lock, config: `${CONFIG}name: Desk\n` })).not.toEqual(first);
  });

  test.each([undefined, '0s', '1.5m', '2 minutes', '1h', '1500ms'])(
    'gives a pod the pause, a shutdownGrace of %s, and 15 seconds to stop',
    async (shutdownGrace) => {
      const config = JSON.stringify({ plans, skills, shutdownGrace });
      const seconds = Math.ceil(load(config).snapshot.shutdownGrace / 1000);
      const manifest = await render({ config, preStopSeconds: 7 });
      expect(manifest).toContain(`terminationGracePeriodSeconds: ${7 + seconds + 15}\n`);
    },
  );

  test('asks for a shutdownGrace that it cannot read', async () => {
    const config = 'shutdownGrace: ${GRACE}';
    await expect(render({ config })).rejects.toThrow("Set the chart's shutdownGrace");
    const seconds = 5 + 120 + 15;
    expect(await render({ config, shutdownGrace: '2m' })).toContain(`Seconds: ${seconds}\n`);
  });

  test.each([
    [{ image: '' }, 'Set image'],
    [{ config: '' }, 'Set config'],
    [{ existingSecret: '' }, 'Set existingSecret'],
    [{ env: { OSTIARY_SECRET: 'plain' } }, 'Remove env.OSTIARY_SECRET'],
    [{ replicaCount: 3 }, 'replicaCount'],
  ])('refuses %j', async (values, advice) => {
    await expect(render(values)).rejects.toThrow(advice);
  });

  test('takes a lock of nearly 1 MB, and says where a larger one goes', async () => {
    const lines = Array.from(
      { length: 30_000 },
      (_, index) => `    "name": "operation${index}",\n`,
    );
    const large = lines.join('').padEnd(1_000_000 - Buffer.byteLength(CONFIG));
    await install({ lock: large });
    expect((await stored('configmaps')).data['ostiary.lock.json']).toBe(large);
    await expect(render({ lock: `${large} ` })).rejects.toThrow('/etc/ostiary in your image');
  });

  describeOnPostgres('as a plain process', (postgres) => {
    /** Does what a kubelet would. Only paths and addresses differ: the root is a new folder. */
    async function runPod({ containers: [container], volumes }, filesInImage) {
      const secret = { ...(await postgres.env()), OSTIARY_SECRET: SECRET, DESK_KEY: 'desk-key' };
      const secrets = { keys: secret };
      const gateway = await Gateway.create(undefined, { OSTIARY_SECRET: undefined });
      gateways.push(gateway);
      const put = (path, content) => {
        mkdirSync(dirname(gateway.folder + path), { recursive: true });
        writeFileSync(gateway.folder + path, content);
      };

      for (const [path, content] of Object.entries(filesInImage)) put(path, content);
      for (const { name, mountPath, subPath } of container.volumeMounts) {
        const { configMap } = volumes.find((volume) => volume.name === name);
        if (configMap) put(mountPath, (await stored('configmaps', configMap.name)).data[subPath]);
        else mkdirSync(gateway.folder + mountPath, { recursive: true });
      }

      const { PORT, OSTIARY_ADMIN_PORT } = gateway.env;
      const local = { '0.0.0.0': '127.0.0.1', 8080: PORT, 8081: OSTIARY_ADMIN_PORT };
      for (const { secretRef } of container.envFrom) {
        Object.assign(gateway.env, secrets[secretRef.name]);
      }
      for (const { name, value, valueFrom: { secretKeyRef } = {} } of container.env) {
        if (secretKeyRef) gateway.env[name] = secrets[secretKeyRef.name][secretKeyRef.key];
        else gateway.env[name] = local[value] ?? value.replace(/^\//, `${gateway.folder}/`);
      }
      await gateway.serve(container.args);

      const probe = ({ httpGet: { path, port } }) => {
        const { containerPort } = container.ports.find(({ name }) => name === port);
        return fetch(`http://127.0.0.1:${local[containerPort]}${path}`);
      };
      return { gateway, probe };
    }

    test.each(['its values', 'the image'])('serves with the lock from %s', async (source) => {
      const isInImage = source === 'the image';
      const { spec } = await install(isInImage ? {} : { lock });
      expect((await stored('configmaps')).data['ostiary.yaml']).toBe(CONFIG);
      const files = isInImage ? { '/etc/ostiary/ostiary.lock.json': lock } : {};
      const { gateway, probe } = await runPod(spec, files);

      const [{ startupProbe, readinessProbe, livenessProbe }] = spec.containers;
      for (const each of [startupProbe, readinessProbe, livenessProbe]) {
        await eventually(async () => (await probe(each)).ok);
      }
      const call = { name: 'desk_act', arguments: { do: 'tell' } };
      const caller = await newCaller('pro');
      const { result } = await gateway.rpc(caller, 'tools/call', call, { path: '/mcp' });
      expect(result.structuredContent.env).toMatchObject({
        API_KEY: 'desk-key',
        REGION: 'north',
        HOME: `${gateway.folder}/home/node`,
      });
      expect(await gateway.stop()).toBe(0);
    });
  });
});

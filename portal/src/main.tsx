import { render } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { BASE, root, useData } from './api';
import { PORTAL_PATHS, type Overview } from './contract';
import { Icon } from './icon';
import './pages.css';
import { Progress } from './parts';
import './portal.css';
import { Apps } from './views/apps';
import { Calls } from './views/calls';
import { Connect } from './views/connect';
import { Keys } from './views/keys';
import { Skills } from './views/skills';
import { Usage } from './views/usage';

const REFRESH_MS = 10_000;

// The view is in the URL's fragment, so the gateway serves one page, under any path.
const VIEWS = [
  { hash: '#usage', title: 'Usage', View: Usage },
  { hash: '#calls', title: 'Calls', View: Calls },
  { hash: '#skills', title: 'Skills', View: Skills },
  { hash: '#connect', title: 'Connect', View: Connect },
  { hash: '#apps', title: 'Apps', View: Apps },
  { hash: '#keys', title: 'Keys', View: Keys },
] as const;

function useHash(): string {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  return hash;
}

function Portal() {
  const loaded = useData<Overview>('overview', REFRESH_MS);
  const overview = loaded.data;
  const hash = useHash();
  const views = VIEWS.filter(({ View }) => View !== Keys || overview?.mayMakeKeys);
  const current = views.find((view) => view.hash === hash) ?? VIEWS[0];
  const name = overview?.name;
  useEffect(() => {
    if (name) document.title = `${current.title} · ${name}`;
  }, [current, name]);

  return (
    <>
      <header>
        <p class="brand" data-initial={name && [...name][0]}>
          {name}
        </p>
        <nav aria-label="Portal">
          {views.map((view) => (
            <a key={view.hash} href={view.hash} aria-current={view === current && 'page'}>
              <Icon name={view.title} />
              {view.title}
            </a>
          ))}
        </nav>
        <form method="post" action={BASE + PORTAL_PATHS.signOut}>
          <button>Sign out</button>
        </form>
      </header>
      <main class="wide stack">
        <h1>{current.title}</h1>
        <Progress of={loaded} />
        {overview && <current.View overview={overview} />}
      </main>
    </>
  );
}

render(<Portal />, root);

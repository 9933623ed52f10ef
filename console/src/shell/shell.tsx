import { Button, Group, Text } from '@mantine/core';
import { useDidUpdate } from '@mantine/hooks';
import {
  IconAdjustmentsHorizontal,
  IconChartBar,
  IconHistory,
  IconListDetails,
  IconMessages,
  IconUsers,
} from '@tabler/icons-react';
import { useRef } from 'react';
import { Link, Outlet, ScrollRestoration, useLocation } from 'react-router';
import { PAGES } from '../api/shared';
import logo from './logo.svg';
import { Preferences } from './preferences';
import classes from './shell.module.css';

const SECTIONS = [
  { label: 'Overview', to: PAGES.overview, covers: /^\/$/, Icon: IconChartBar },
  { label: 'Plans', to: PAGES.plans, covers: /^\/plans/, Icon: IconAdjustmentsHorizontal },
  { label: 'Accounts', to: PAGES.accounts, covers: /^\/account/, Icon: IconUsers },
  { label: 'Calls', to: PAGES.calls, covers: /^\/calls/, Icon: IconListDetails },
  { label: 'Tasks', to: PAGES.tasks, covers: /^\/tasks/, Icon: IconMessages },
  { label: 'Changes', to: PAGES.changes, covers: /^\/changes/, Icon: IconHistory },
];

export function Shell() {
  const { pathname } = useLocation();
  const main = useRef<HTMLElement>(null);
  const focusMain = () => main.current?.focus({ preventScroll: true });
  // As after a full page load, the keyboard starts from the top of the new page.
  useDidUpdate(focusMain, [pathname]);

  return (
    <>
      <header className={classes.header}>
        <Button className={classes.skip} onClick={focusMain}>
          Skip to content
        </Button>
        <Group className={classes.column} mih={56} gap="md">
          <Group gap={8}>
            <img src={logo} alt="" width={26} height={26} />
            <Text fw={700}>Ostiary</Text>
          </Group>
          <Group component="nav" aria-label="Pages" gap={2} mr="auto">
            {SECTIONS.map(({ label, to, covers, Icon }) => (
              <Link
                key={to}
                to={to}
                className={classes.link}
                aria-current={covers.test(pathname) ? 'page' : undefined}
              >
                <Icon size={17} aria-hidden />
                {label}
              </Link>
            ))}
          </Group>
          <Preferences />
        </Group>
      </header>
      <main ref={main} tabIndex={-1} className={`${classes.column} ${classes.main}`}>
        <Outlet />
      </main>
      <ScrollRestoration />
    </>
  );
}

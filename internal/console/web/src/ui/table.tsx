import type { ComponentChildren, VNode } from "preact";

export interface Column<Row> {
  /** Empty for the column of buttons. */
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** The dotted path of the field to sort by. */
  sort?: string;
  numeric?: boolean;
  /** Left out in a narrow window. */
  minor?: boolean;
}

export interface Order {
  sort: string;
  descending: boolean;
}

/** False stands for a column that this user or this view does not get. */
export type Columns<Row> = (Column<Row> | false)[];

interface Props<Row> {
  columns: Columns<Row>;
  rows: Row[];
  /** Keeps focus on a row's link or button while rows come and go around it. */
  rowKey: (row: Row) => unknown;
  order?: Order;
  onOrder?: (order: Order) => void;
}

function classOf<Row>({ title, numeric, minor }: Column<Row>): string {
  return [numeric && "numeric", minor && "minor", !title && "row-actions"].filter(Boolean).join(" ");
}

function Heading<Row>({ column, order, onOrder }: { column: Column<Row> } & Partial<Props<Row>>): VNode {
  const { sort, title, numeric = false } = column;
  if (!sort || !onOrder) {
    return <th class={classOf(column)}>{title || <span class="unseen">Actions</span>}</th>;
  }
  const active = order?.sort === sort;
  const direction = order?.descending ? "descending" : "ascending";
  return (
    <th class={classOf(column)} aria-sort={active ? direction : undefined}>
      <button type="button" onClick={() => onOrder({ sort, descending: active ? !order.descending : numeric })}>
        {title}
      </button>
    </th>
  );
}

export function Table<Row>({ columns, rows, rowKey, order, onOrder }: Props<Row>): VNode {
  const shown = columns.filter((column) => column !== false);
  return (
    <div class="scroller">
      <table>
        <thead>
          <tr>
            {shown.map((column) => (
              <Heading key={column.title} column={column} order={order} onOrder={onOrder} />
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={JSON.stringify(rowKey(row))}>
              {shown.map((column) => (
                <td key={column.title} class={classOf(column)}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/* All of txflow. docs/library.md is the guide. */
#ifndef TXFLOW_TXFLOW_H
#define TXFLOW_TXFLOW_H

#include <txflow/app.h>
#include <txflow/connection.h>
#include <txflow/feed.h>
#include <txflow/handler.h>
#include <txflow/import.h>
#include <txflow/repair.h>
#include <txflow/transaction.h>

#endif

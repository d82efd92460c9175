#include <QApplication>
#include <csignal>
#include <iostream>

#include "tests/ui/support/desk.h"
#include "tests/ui/support/private_bus.h"

int main(int argc, char** argv) try {
  testing::InitGoogleTest(&argc, argv);
  std::signal(SIGXFSZ, SIG_IGN);
  halftune::shared_engine();
  const halftune::PrivateBus bus;
  QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
  const QApplication application(argc, argv);
  QApplication::setQuitOnLastWindowClosed(false);
  return RUN_ALL_TESTS();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
